// Command lists, immediate and regular.

#define EVENTS event_t *signal, uint32_t wait_count, event_t **waits
#define APPEND(...) append(list, (command_t){__VA_ARGS__}, signal, wait_count, waits)

static list_t *new_list(context_t *context, uint32_t ordinal, bool in_order) {
    LOCKED;
    list_t *list = NEW(list);
    (list->context = USE(context, context))->children++;
    list->ordinal = ordinal;
    list->in_order = in_order;
    list->last = &list->first;
    return list;
}

API create_list(context_t *context, device_t *device, const ze_command_list_desc_t *description, list_t **list) {
    REFUSE(description->stype != ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, INVALID_ARGUMENT);
    USE(device, device);
    *list = new_list(context, description->commandQueueGroupOrdinal, description->flags & LIST_IN_ORDER);
    return ZE_RESULT_SUCCESS;
}

API create_immediate(context_t *context, device_t *device, const ze_command_queue_desc_t *description, list_t **list) {
    *list = new_list(context, description->ordinal, description->flags & QUEUE_IN_ORDER);
    return create_queue(context, device, description, &(*list)->queue);
}

API close_list(list_t *list) {
    USE(list, list)->is_closed = !list->queue;
    return ZE_RESULT_SUCCESS;
}

API reset_list(list_t *list) {
    LOCKED;
    if (USE(list, list)->running) FAIL("a list was reset or destroyed while it ran");
    *(list->last = &list->first) = NULL;
    list->is_closed = false;
    return ZE_RESULT_SUCCESS;
}

API destroy_list(list_t *list) {
    if (USE(list, list)->queue) destroy_queue(list->queue);
    reset_list(list);
    LOCKED;
    list->context->children--;
    list->type = NULL;
    return ZE_RESULT_SUCCESS;
}

API wait_for_list(list_t *list, uint64_t timeout_ns) {
    REFUSE(!USE(list, list)->queue, INVALID_ARGUMENT);
    return wait_for_queue(list->queue, timeout_ns);
}

static link_t *links(list_t *list, uint32_t count, event_t **events) {
    link_t *made = count ? calloc(count, sizeof *made) : NULL;
    for (uint32_t i = 0; i < count; i++)
        if ((made[i].event = USE(event, events[i]))->context != list->context) FAIL("an event of another context");
    return made;
}

API append(list_t *list, command_t command, EVENTS) {
    LOCKED;
    if (USE(list, list)->is_closed) FAIL("a command was appended to a closed list");
    if (list->ordinal == COPY_GROUP && (command.kind == LAUNCH || command.kind == QUERY)) FAIL("a copy engine got a kernel");
    if (list->is_capturing) {
        if (signal) FAIL("an event became part of a graph");
        return ZE_RESULT_SUCCESS;
    }
    if (signal && USE(event, signal)->context != list->context) FAIL("an event of another context");
    REFUSE(signal && !signal->pool && !list->in_order, INVALID_ARGUMENT);
    command.signal.event = signal;
    command.waits = links(list, command.wait_count = wait_count, waits);
    if (list->queue) {
        submit(list->queue, command);
        return list->queue->is_synchronous ? drain(list->queue, UINT64_MAX) : ZE_RESULT_SUCCESS;
    }
    command.list = list;
    *list->last = memcpy(malloc(sizeof command), &command, sizeof command);
    list->last = &(*list->last)->next;
    return ZE_RESULT_SUCCESS;
}

API append_barrier(list_t *list, EVENTS) { return APPEND(); }
API append_signal(list_t *list, event_t *event) { return append_barrier(list, USE(event, event), 0, NULL); }
API append_wait(list_t *list, uint32_t count, event_t **events) { return append_barrier(list, NULL, count, events); }

API append_reset(list_t *list, event_t *event) {
    REFUSE(!USE(event, event)->pool, INVALID_ARGUMENT);
    return append(list, (command_t){.kind = RESET, .subjects = links(list, 1, &event), .subject_count = 1}, NULL, 0, NULL);
}

API append_query(list_t *list, uint32_t count, event_t **events, void *to, const size_t *offsets, EVENTS) {
    for (uint32_t i = 0; i < count; i++)
        if (!USE(event, events[i])->has_times) FAIL("an event without timestamps was asked for them");
    return APPEND(.kind = QUERY, .to = to, .subjects = links(list, count, events), .subject_count = count);
}

API append_copy(list_t *list, void *to, const void *from, size_t bytes, EVENTS) {
    return APPEND(.kind = COPY, .to = to, .from = from, .bytes = bytes);
}

API append_fill(list_t *list, void *to, const void *pattern, size_t pattern_bytes, size_t bytes, EVENTS) {
    REFUSE(pattern_bytes != 1, INVALID_SIZE);
    return APPEND(.kind = FILL, .to = to, .from = (void *)(size_t)*(const char *)pattern, .bytes = bytes);
}

// Regions and images take their turn, and move nothing.
API append_region(list_t *list, void *to, const ze_copy_region_t *to_region, uint32_t to_pitch, uint32_t to_slice,
                  const void *from, const ze_copy_region_t *from_region, uint32_t from_pitch, uint32_t from_slice, EVENTS) {
    return APPEND();
}

API append_image_read(list_t *list, void *to, ze_image_handle_t image, const ze_image_region_t *region, EVENTS) { return APPEND(); }

API create_image(context_t *context, device_t *device, const ze_image_desc_t *description, ze_image_handle_t *image) {
    *image = malloc(1);
    return ZE_RESULT_SUCCESS;
}

API append_launch(list_t *list, kernel_t *kernel, const ze_group_count_t *groups, EVENTS) {
    REFUSE(!groups->groupCountX, INVALID_ARGUMENT);
    return APPEND(.kind = LAUNCH, .kernel = *USE(kernel, kernel),
                  .groups = {groups->groupCountX, groups->groupCountY, groups->groupCountZ});
}

API append_launch_with_arguments(list_t *list, kernel_t *kernel, ze_group_count_t groups, group_size_t size, void **arguments,
                                 const void *next, EVENTS) {
    ze_result_t result = set_group_size(kernel, size.x, size.y, size.z);
    for (uint32_t i = 0; !result && i < kernel->argument_count; i++) result = set_argument(kernel, i, sizeof(void *), arguments[i]);
    return result ?: append_launch(list, kernel, &groups, signal, wait_count, waits);
}

API submit_lists(queue_t *queue, uint32_t count, list_t **lists) {
    for (uint32_t i = 0; i < count; i++) {
        REFUSE(!USE(list, lists[i])->is_closed, INVALID_ARGUMENT);
        REFUSE(lists[i]->ordinal != queue->ordinal, INVALID_COMMAND_LIST_TYPE);
    }
    for (uint32_t i = 0; i < count; i++)
        for (command_t *command = lists[i]->first; command; command = command->next) submit(queue, *command);
    return ZE_RESULT_SUCCESS;
}

API execute(queue_t *queue, uint32_t count, list_t **lists, fence_t *fence) {
    LOCKED;
    ze_result_t result = submit_lists(USE(queue, queue), count, lists);
    if (!result && fence) submit(queue, (command_t){.signal.signal = &USE(fence, fence)->now});
    return result ?: queue->is_synchronous ? drain(queue, UINT64_MAX) : ZE_RESULT_SUCCESS;
}

API append_lists(list_t *list, uint32_t count, list_t **lists, EVENTS) {
    REFUSE(!USE(list, list)->queue, INVALID_ARGUMENT);
    return append_wait(list, wait_count, waits) ?: execute(list->queue, count, lists, NULL) ?: append_barrier(list, signal, 0, NULL);
}

// A graph is always empty.
API begin_capture(list_t *list, void *next) { return USE(list, list)->is_capturing = true, ZE_RESULT_SUCCESS; }
API end_capture(list_t *list, void **graph, void *next) { return USE(list, list)->is_capturing = false, ZE_RESULT_SUCCESS; }
API append_graph(list_t *list, void *graph, void *next, EVENTS) { return APPEND(); }
