// Queues, and what their commands do. Every native kernel adds one to the counter that is its
// argument. `spin` never ends, `talk` prints a line, `ms5` and its like take exactly so many
// milliseconds, and `nap` takes exactly NAP_NS times the counter's new value.

static queue_t *queues;

// The clock of a device that is to wrap stands still until its first command.
static uint64_t clock_ticks(bool starts) {
    static uint64_t origin;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    uint64_t count = (now.tv_sec * 1000000000ull + now.tv_nsec) / TICK_NS;
    count += (int64_t)count * drift_ppm / 1000000;
    uint64_t first = wrap_ms ? (1ull << 32) - wrap_ms * 1000000 / TICK_NS : 1000;
    if (!origin && (starts || !wrap_ms)) origin = count - first;
    return origin ? count - origin : first;
}

static uint64_t ticks(void) { return clock_ticks(true); }

// Returns how many ticks the kernel takes, or 0 for as many as have passed.
static uint64_t run_kernel(queue_t *queue, command_t *command) {
    kernel_t *kernel = &command->kernel;
    if (USE(module, kernel->module)->program) return run_spirv(command), 0;
    while (!strcmp(kernel->name, "spin")) pthread_cond_wait(&changed, &lock);
    sample(queue->device, base_of(kernel));
    int count = ++*(int *)kernel->arguments[0];
    unprinted_lines += !strcmp(kernel->name, "talk");
    if (!strncmp(kernel->name, "ms", 2)) return atoi(kernel->name + 2) * (1000000 / TICK_NS);
    return strcmp(kernel->name, "nap") ? 0 : count * (NAP_NS / TICK_NS);
}

// Only a counter-based event may be destroyed while a command still needs it.
static signal_t *signal_of(link_t link) {
    if (link.event && link.signal == &link.event->in_pool) USE(event, link.event);
    return link.signal;
}

// Spoils the times of every tenth kernel. With 32 valid bits, an end before the start looks like a wrap.
static void garble(uint64_t *start, uint64_t *end) {
    static int kernels;
    if (++kernels % 10) return;
    uint64_t length = *end - *start;
    if (!strcmp(nonsense, "zero")) *start = *end = 0;
    if (!strcmp(nonsense, "reversed")) *start += length, *end -= length;
    if (!strcmp(nonsense, "absurd")) *end += 1u << 31;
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
    for (uint64_t now; (now = ticks()) <= end;)
        if (length) nanosleep(&(struct timespec){.tv_nsec = (end - now) * TICK_NS}, NULL);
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

static void submit(queue_t *queue, command_t command) {
    // By the specification, each execution of a regular list starts its counter-based events afresh.
    event_t *event = command.signal.event;
    if (command.list && event && event->mode == COUNTER_BASED) *command.signal.signal = cleared, event->cache = UNSEEN;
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
    LOCKED;
    it->next = queues;
    queues = it;
    return pthread_create(&it->thread, NULL, engine, it);
}

// NEO cmdlist/cmdlist_hw_immediate.inl, handlePostSyncPrintfAndAssert: it prints for its kernels.
API wait_for_queue(queue_t *queue, uint64_t timeout_ns) {
    LOCKED;
    ze_result_t result = drain(USE(queue, queue), timeout_ns);
    if (!result && unprinted_lines) print_lines();
    return result;
}

// NEO device/device.cpp, getGlobalTimestamps. The reading has more valid bits than a kernel's
// timestamps. If the kernel's driver cannot read the clock, a command does, behind all other work.
API read_clocks(device_t *device, uint64_t *host_ns, uint64_t *device_ticks) {
    LOCKED;
    USE(device, device);
    REFUSE(is_set_to("TEST_ZE_CLOCK", "fails"), DEVICE_LOST);
    if (is_set_to("TEST_ZE_CLOCK", "submits")) {
        for (queue_t *queue = queues; queue; queue = queue->next) {
            if (!queue->type || !drain(queue, 0)) continue;
            ++*(is_program_thread() ? &statistics.blocked_program_queries : &statistics.blocked_agent_queries);
            drain(queue, UINT64_MAX);
        }
        errno = EOPNOTSUPP;
    }
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    *host_ns = now.tv_sec * 1000000000ull + now.tv_nsec;
    *device_ticks = (clock_ticks(false) + (5ull << 32) + is_set_to("TEST_ZE_CLOCK", "lies") * 50000) & ((1ull << 36) - 1);
    statistics.clock_readings++;
    return ZE_RESULT_SUCCESS;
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
