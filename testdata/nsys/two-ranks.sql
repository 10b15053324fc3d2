-- Two processes of one job, each with three steps of an addition, an all-reduce and a copy.
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
INSERT INTO StringIds VALUES
    (1, 'void add<float>(float *)'), (2, 'ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm *)'),
    (3, 'cudaLaunchKernel_v7000'), (4, 'cuLaunchKernelEx'), (5, 'cudaMemcpyAsync_v3020'),
    (6, 'cudaStreamSynchronize_v3020'), (7, 'ncclAllReduce'), (8, 'ncclCommInitRankConfig'),
    (9, 'cudaMalloc_v3020'), (10, 'worker'), (11, 'solve(int)'), (12, '/home/ann/solver'),
    (13, 'cudaLaunchKernel'), (14, '__libc_start_main'), (15, '/usr/lib/libc.so.6');

CREATE TABLE TARGET_INFO_SESSION_START_TIME (utcEpochNs INTEGER);
INSERT INTO TARGET_INFO_SESSION_START_TIME VALUES (1700000000000000000);
CREATE TABLE TARGET_INFO_SYSTEM_ENV (name TEXT, value TEXT);
INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('Hostname', 'node7'), ('DeviceEnvironment', 'KEY=hunter2');
CREATE TABLE META_DATA_CAPTURE (name TEXT, value TEXT);
INSERT INTO META_DATA_CAPTURE VALUES
    ('PROCESS_0:COMMAND', 'torchrun'), ('PROCESS_0:ARGUMENT_1', '--password=hunter2'),
    ('PROCESS_0:ARGUMENT_0', 'train.py'), ('PROCESS_0:ENVIRONMENT_VARIABLE', 'TOKEN="hunter2"');

-- The process 70 is rank 1. Each sees only its own GPU, as device 0.
CREATE TEMP TABLE ranks AS SELECT
    column1 AS pid, column2 AS rank, (1 << 48) + (column1 << 24) AS process,
    (1 << 48) + (column1 << 24) + column1 AS thread
    FROM (VALUES (70, 1), (80, 0));
CREATE TEMP TABLE steps AS SELECT
    ranks.*, 10 * column1 AS id, 1000000 * column1 AS at FROM ranks, (VALUES (1), (2), (3));

CREATE TABLE TARGET_INFO_GPU (id INTEGER, name TEXT, smCount INTEGER);
INSERT INTO TARGET_INFO_GPU VALUES (0, 'Big GPU', 132), (1, 'Small GPU', 16);
CREATE TABLE TARGET_INFO_CUDA_DEVICE AS SELECT rank AS gpuId, 0 AS cudaId, pid FROM ranks;
CREATE TABLE PROCESSES AS SELECT process AS globalPid, pid, 'python3' AS name FROM ranks;
CREATE TABLE ThreadNames AS SELECT 10 AS nameId, thread AS globalTid FROM ranks;

CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (
    start INTEGER, end INTEGER, eventClass INTEGER, globalTid INTEGER, correlationId INTEGER,
    nameId INTEGER, returnValue INTEGER, callchainId INTEGER);
INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME
    SELECT at + 2000, at + 7000, 0, thread, id + 1, 3, 0, NULL FROM steps UNION ALL
    SELECT at + 2000, at + 7000, 67, thread, id + 1, 13, 0, 5 FROM steps UNION ALL
    SELECT at + 22000, at + 26000, 1, thread, id + 2, 4, 0, NULL FROM steps UNION ALL
    SELECT at + 30000, at + 33000, 0, thread, id + 3, 5, 0, NULL FROM steps UNION ALL
    SELECT at + 40000, at + 990000, 0, thread, id + 4, 6, 0, NULL FROM steps UNION ALL
    SELECT 900000, 901000, 0, thread, 1, 9, 2, NULL FROM ranks;
CREATE TABLE CUDA_CALLCHAINS (id INTEGER, symbol INTEGER, module INTEGER, stackDepth INTEGER);
INSERT INTO CUDA_CALLCHAINS VALUES (5, 14, 15, 2), (5, 13, 12, 0), (5, 11, 12, 1);

CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (
    start INTEGER, end INTEGER, deviceId INTEGER, streamId INTEGER, correlationId INTEGER,
    globalPid INTEGER, demangledName INTEGER, registersPerThread INTEGER,
    gridX INTEGER, gridY INTEGER, gridZ INTEGER, blockX INTEGER, blockY INTEGER, blockZ INTEGER);
INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL
    SELECT at + 10000, at + 310001 + 400000 * rank, 0, 7, id + 1, process, 1, 32, 5, 2, 1, 128, 1, 1
    FROM steps UNION ALL
    SELECT at + 311000 + 400000 * rank, at + 811000, 0, 7, id + 2, process, 2, 96, 1, 1, 1, 640, 1, 1
    FROM steps;
CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY AS SELECT
    at + 900000 AS start, at + 950000 AS end, 0 AS deviceId, 7 AS streamId, id + 3 AS correlationId,
    process AS globalPid, 4096 AS bytes, 2 AS copyKind FROM steps;

CREATE TABLE NVTX_PAYLOAD_SCHEMA_ENTRIES (domainId INTEGER, schemaId INTEGER, name TEXT, offset INTEGER);
INSERT INTO NVTX_PAYLOAD_SCHEMA_ENTRIES VALUES
    (1, 2, 'NCCL communicator ID', NULL), (1, 2, 'No. of ranks', 8), (1, 2, 'Rank', 12),
    (1, 3, 'NCCL communicator ID', NULL), (1, 3, 'Message size [bytes]', 8);
CREATE TABLE NVTX_EVENTS (
    start INTEGER, end INTEGER, eventType INTEGER, text TEXT, globalTid INTEGER, textId INTEGER,
    domainId INTEGER, binaryData BLOB);
INSERT INTO NVTX_EVENTS
    SELECT 0, NULL, 75, 'NCCL', thread, NULL, 1, NULL FROM ranks UNION ALL
    SELECT 800000, 890000, 59, NULL, thread, 8, 1, unhex(
        '0100000000000000' || '0200000000000000' || '1000000000000000' || '3000000000000000' ||
        'AB00000000000000' || '02000000' || '0' || rank || '000000') FROM ranks UNION ALL
    SELECT at, at + 995000, 59, 'step ' || (id / 10), thread, NULL, 0, NULL FROM steps UNION ALL
    SELECT at + 1000, at + 8000, 59, 'aten::add, seq = 4, op_id = ' || id, thread, NULL, 0, NULL
    FROM steps UNION ALL
    SELECT at + 20000, at + 28000, 59, NULL, thread, 7, 1, unhex(
        '0100000000000000' || '0300000000000000' || '1000000000000000' || '3000000000000000' ||
        'AB00000000000000' || '0000100000000000') FROM steps;
