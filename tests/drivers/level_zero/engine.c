// Queues, and what their commands do. Every native kernel adds one to the counter that is its
// argument. `spin` never ends, and `nap` takes exactly NAP_NS times the counter's new value.

static uint64_t ticks(void) {
    static uint64_t origin;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    uint64_t count = (now.tv_sec * 1000000000ull + now.tv_nsec) / TICK_NS;
    count += (int64_t)count * setting("TEST_CLOCK_DRIFT_PPM") / 1000000;
    if (!origin) origin = count - (setting("TEST_ZE_WRAP_MS") ? (1ull << 32) - setting("TEST_ZE_WRAP_MS") * 1000000 / TICK_NS : 1000);
    return count - origin;
}

// Returns how many ticks the kernel takes, or 0 for as many as have passed.
static uint64_t run_kernel(queue_t *queue, command_t *command) {
    kernel_t *kernel = &command->kernel;
    if (USE(module, kernel->module)->program) return run_spirv(command), 0;
    while (!strcmp(kernel->name, "spin")) pthread_cond_wait(&changed, &lock);
    sample(queue->device, base_of(kernel));
    int count = ++*(int *)kernel->arguments[0];
    return strcmp(kernel->name, "nap") ? 0 : count * (NAP_NS / TICK_NS);
}

// Only a counter-based event may be destroyed while a command still needs it.
static signal_t *signal_of(link_t link) {
    if (link.event && link.event->pool) USE(event, link.event);
    return link.signal;
}

// Spoils the times of every tenth kernel. With 32 valid bits, an end before the start looks like a wrap.
static void garble(uint64_t *start, uint64_t *end) {
    static int kernels;
    if (++kernels % 10) return;
    uint64_t length = *end - *start;
    if (is_set_to("TEST_CLOCK_NONSENSE", "zero")) *start = *end = 0;
    if (is_set_to("TEST_CLOCK_NONSENSE", "reversed")) *start += length, *end -= length;
    if (is_set_to("TEST_CLOCK_NONSENSE", "absurd")) *end += 1u << 31;
}

static void run(queue_t *queue, command_t *command) {
    for (uint32_t i = 0; i < command->wait_count; i++) await(signal_of(command->waits[i]), UINT64_MAX);
    uint64_t start = ticks(), length = 0;
    if (command->kind == LAUNCH) length = run_kernel(queue, command);
    if (command->kind == COPY) memmove(command->to, command->from, command->bytes);
    if (command->kind == FILL) memset(command->to, (int)(size_t)command->from, command->bytes);
    for (uint32_t i = 0; i < command->subject_count; i++) {
        signal_t *subject = signal_of(command->subjects[i]);
        if (command->kind == RESET) *subject = cleared;
        if (command->kind == QUERY) ((ze_kernel_timestamp_result_t *)command->to)[i] = subject->times;
    }
    uint64_t end = length ? start + length : ticks() + 1;
    // Between any two commands, the host gets its chance to see half-done work.
    pthread_mutex_unlock(&lock);
    while (ticks() <= end)
        if (length) nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    pthread_mutex_lock(&lock);
    if (command->kind == LAUNCH) garble(&start, &end);
    // A context's own clock stands still while others run, so it is of no use for a timeline.
    if (command->signal.signal)
        *signal_of(command->signal) = (signal_t){true, {{(uint32_t)start, (uint32_t)end}, {7, 7 + end - start}}};
}

static void *engine(void *argument) {
    LOCKED;
    for (queue_t *queue = argument; queue->type;) {
        command_t *command = queue->first;
        if (!command) {
            pthread_cond_wait(&queue->has_work, &lock);
            continue;
        }
        run(queue, command);
        if (!(queue->first = command->next)) queue->last = &queue->first;
        if (command->list) command->list->running--;
        else free(command->waits), free(command->subjects);
        queue->finished++;
        // The host waits only for events that it can see, for fences and for idle queues.
        if (command->signal.signal || queue->finished == queue->submitted) pthread_cond_broadcast(&changed);
        free(command);
    }
    return NULL;
}

// The counter-based events of a command take their meaning as it is submitted.
static void submit(queue_t *queue, command_t command) {
    for (uint32_t i = 0; i < command.wait_count; i++) command.waits[i].signal = USE(event, command.waits[i].event)->now;
    for (uint32_t i = 0; i < command.subject_count; i++) command.subjects[i].signal = USE(event, command.subjects[i].event)->now;
    event_t *event = command.signal.event;
    if (event) command.signal.signal = USE(event, event)->pool ? event->now : (event->now = new_signal());
    if (command.list) command.list->running++;
    command.next = NULL;
    *queue->last = memcpy(malloc(sizeof command), &command, sizeof command);
    queue->last = &(*queue->last)->next;
    queue->submitted++;
    pthread_cond_signal(&queue->has_work);
}

API drain(queue_t *queue, uint64_t timeout_ns) {
    if (timeout_ns && timeout_ns != UINT64_MAX) FAIL("a queue's wait takes no other timeout here");
    uint64_t submitted = queue->submitted;
    while (timeout_ns && queue->finished < submitted) pthread_cond_wait(&changed, &lock);
    return queue->finished < submitted ? ZE_RESULT_NOT_READY : ZE_RESULT_SUCCESS;
}

API create_queue(context_t *context, device_t *device, const ze_command_queue_desc_t *description, queue_t **queue) {
    REFUSE(description->ordinal > COPY_GROUP, INVALID_ARGUMENT);
    queue_t *it = *queue = NEW(queue);
    it->device = USE(device, device);
    it->ordinal = description->ordinal;
    it->is_synchronous = description->mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
    it->last = &it->first;
    pthread_cond_init(&it->has_work, NULL);
    return pthread_create(&it->thread, NULL, engine, it);
}

API wait_for_queue(queue_t *queue, uint64_t timeout_ns) {
    LOCKED;
    return drain(USE(queue, queue), timeout_ns);
}

API destroy_queue(queue_t *queue) {
    {
        LOCKED;
        drain(USE(queue, queue), UINT64_MAX);
        queue->type = NULL;
        pthread_cond_signal(&queue->has_work);
    }
    return pthread_join(queue->thread, NULL);
}
