-- One process, which is rank 2: two launches and a copy within a range, a mark, and a counter.
CREATE TABLE rocpd_string_a1 (id INTEGER PRIMARY KEY, string TEXT);
INSERT INTO rocpd_string_a1 VALUES
    (1, 'HIP_RUNTIME_API_EXT'), (2, 'MARKER_CORE_RANGE_API'), (3, 'KERNEL_DISPATCH'), (4, 'MEMORY_COPY'),
    (5, 'hipLaunchKernel'), (6, 'roctxThreadRangeA'), (7, 'MEMORY_COPY_DEVICE_TO_HOST'), (8, 'hipMemcpy');
CREATE TABLE rocpd_info_node_a1 (id INTEGER PRIMARY KEY, hostname TEXT);
INSERT INTO rocpd_info_node_a1 VALUES (9, 'node7');
CREATE TABLE rocpd_info_process_a1 (
    id INTEGER PRIMARY KEY, nid INTEGER, pid INTEGER, init BIGINT, fini BIGINT, command TEXT, environment JSONB);
INSERT INTO rocpd_info_process_a1 VALUES (
    70, 9, 70, 5000000000, 5000002000, './app --token hunter2',
    '{"OMPI_COMM_WORLD_RANK": "2", "OMPI_COMM_WORLD_SIZE": "4", "KEY": "hunter2"}');
CREATE TABLE rocpd_info_thread_a1 (id INTEGER PRIMARY KEY, tid INTEGER);
INSERT INTO rocpd_info_thread_a1 VALUES (1, 71);
CREATE TABLE rocpd_info_agent_a1 (id INTEGER PRIMARY KEY, type TEXT, product_name TEXT, extdata JSONB);
INSERT INTO rocpd_info_agent_a1 VALUES (0, 'CPU', 'Host', '{}'), (2, 'GPU', 'Test GPU', '{"cu_count": 304}');
CREATE TABLE rocpd_info_kernel_symbol_a1 (
    id INTEGER PRIMARY KEY, kernel_name TEXT, display_name TEXT, arch_vgpr_count INTEGER);
INSERT INTO rocpd_info_kernel_symbol_a1 VALUES (11, '_Z5scalePf.kd', 'scale(float*)', 24);
CREATE TABLE rocpd_info_pmc_a1 (id INTEGER PRIMARY KEY, name TEXT);
INSERT INTO rocpd_info_pmc_a1 VALUES (5, 'SQ_WAVES');

-- The program's own correlation_id is the same for all, and stack_id ties work to its call.
CREATE TABLE rocpd_event_a1 (
    id INTEGER PRIMARY KEY, category_id INTEGER, stack_id INTEGER, correlation_id INTEGER, extdata JSONB);
INSERT INTO rocpd_event_a1 VALUES
    (1, 2, 1, 0, '{"message": "solve"}'), (2, 1, 2, 0, '{}'), (3, 1, 3, 0, '{}'), (4, 1, 4, 0, '{}'),
    (5, 3, 2, 0, '{}'), (6, 3, 3, 0, '{}'), (7, 4, 4, 0, '{}'), (8, 2, 5, 0, '{"message": "done"}');
CREATE TABLE rocpd_region_a1 (
    id INTEGER PRIMARY KEY, pid INTEGER, tid INTEGER, start BIGINT, end BIGINT, name_id INTEGER, event_id INTEGER);
INSERT INTO rocpd_region_a1 VALUES
    (1, 70, 1, 5000000050, 5000001300, 6, 1), (2, 70, 1, 5000000100, 5000000150, 5, 2),
    (3, 70, 1, 5000000160, 5000000200, 5, 3), (4, 70, 1, 5000000210, 5000001200, 8, 4);
CREATE TABLE rocpd_track_a1 (id INTEGER PRIMARY KEY, pid INTEGER, tid INTEGER);
INSERT INTO rocpd_track_a1 VALUES (1, 70, 1);
CREATE TABLE rocpd_sample_a1 (id INTEGER PRIMARY KEY, track_id INTEGER, timestamp BIGINT, event_id INTEGER);
INSERT INTO rocpd_sample_a1 VALUES (5, 1, 5000001400, 8);
CREATE TABLE rocpd_kernel_dispatch_a1 (
    id INTEGER PRIMARY KEY, pid INTEGER, tid INTEGER, agent_id INTEGER, queue_id INTEGER, stream_id INTEGER,
    start BIGINT, end BIGINT, kernel_id INTEGER, dispatch_id INTEGER, event_id INTEGER,
    workgroup_size_x INTEGER, workgroup_size_y INTEGER, workgroup_size_z INTEGER,
    grid_size_x INTEGER, grid_size_y INTEGER, grid_size_z INTEGER);
INSERT INTO rocpd_kernel_dispatch_a1 VALUES
    (1, 70, 1, 2, 1, 0, 5000000203, 5000000504, 11, 1, 5, 64, 1, 1, 640, 2, 1),
    (2, 70, 1, 2, 1, 0, 5000000604, 5000000805, 11, 2, 6, 64, 1, 1, 640, 2, 1);
CREATE TABLE rocpd_memory_copy_a1 (
    id INTEGER PRIMARY KEY, pid INTEGER, tid INTEGER, start BIGINT, end BIGINT, name_id INTEGER,
    dst_agent_id INTEGER, src_agent_id INTEGER, size INTEGER, event_id INTEGER);
INSERT INTO rocpd_memory_copy_a1 VALUES (1, 70, 1, 5000001101, 5000001151, 7, 0, 2, 4096, 7);
CREATE TABLE rocpd_pmc_event_a1 (id INTEGER PRIMARY KEY, event_id INTEGER, pmc_id INTEGER, value REAL);
INSERT INTO rocpd_pmc_event_a1 VALUES (1, 5, 5, 12), (2, 5, 5, 8), (3, 6, 5, 30);
