-- Version 4 has tables of their own for categories, times and tracks.
CREATE TABLE rocpd_info_category_a1 AS SELECT id + 100 AS id, string AS name FROM rocpd_string_a1 WHERE id <= 4;
UPDATE rocpd_event_a1 SET category_id = category_id + 100;

CREATE TABLE rocpd_timestamp_a1 AS
    WITH RECURSIVE times (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM times WHERE id < 2000)
    SELECT id, 5000000000 + id AS value FROM times;

DROP TABLE rocpd_track_a1;
CREATE TABLE rocpd_track_a1 (
    id INTEGER PRIMARY KEY, pid INTEGER, tid INTEGER, agent_id INTEGER, queue_id INTEGER, stream_id INTEGER);
INSERT INTO rocpd_track_a1 VALUES (1, 70, 1, NULL, NULL, NULL), (2, 70, 1, 2, 1, 0);

CREATE TABLE regions AS SELECT
    id, 1 AS track_id, start % 10000 AS start_id, end % 10000 AS end_id, name_id, event_id FROM rocpd_region_a1;
CREATE TABLE samples AS SELECT id, track_id, timestamp % 10000 AS timestamp_id, event_id FROM rocpd_sample_a1;
CREATE TABLE kernels AS SELECT
    id, 2 AS track_id, start % 10000 AS start_id, end % 10000 AS end_id, kernel_id, dispatch_id, event_id,
    workgroup_size_x, workgroup_size_y, workgroup_size_z, grid_size_x, grid_size_y, grid_size_z
    FROM rocpd_kernel_dispatch_a1;
CREATE TABLE copies AS SELECT
    id, 2 AS track_id, start % 10000 AS start_id, end % 10000 AS end_id, name_id, dst_agent_id, src_agent_id,
    size, event_id FROM rocpd_memory_copy_a1;
DROP TABLE rocpd_region_a1;
DROP TABLE rocpd_sample_a1;
DROP TABLE rocpd_kernel_dispatch_a1;
DROP TABLE rocpd_memory_copy_a1;
ALTER TABLE regions RENAME TO rocpd_region_a1;
ALTER TABLE samples RENAME TO rocpd_sample_a1;
ALTER TABLE kernels RENAME TO rocpd_kernel_dispatch_a1;
ALTER TABLE copies RENAME TO rocpd_memory_copy_a1;
