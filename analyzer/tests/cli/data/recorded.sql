-- Templates of queries for real recordings; compare.py has the notation. Each has one right answer.
KEY = {name;rank;step;range;operator;file;line;registers;shared_bytes // 1024;queue;local_x;substr(name, 1, 12);duration_ns > 1e4;floor(log2(duration_ns));start_ns // 100000000;regexp_extract(name, '(\w+)[<(]', 1)}
NUMBER = {duration_ns;start_ns - queued_ns;global_x * global_y;registers;line;step;duration_ns / 1e3;duration_ns * 0.001;bytes}
TEST = {duration_ns {>;<=} {2000;1e5;3000.5};start_ns {<;>} {2e9;5e9;12000000000};queued_ns BETWEEN 4e9 AND 9e9;name {;NOT }{LIKE 'nccl%';ILIKE '%GEMM%'};step {= 2;IS NULL;IN (1, 3);NOT IN (1, NULL)};rank {=;<>} 1;operator IS NOT NULL;range LIKE '%a%';true}
WHERE = {$TEST;$TEST;$TEST {AND;OR} $TEST;NOT ($TEST)}
SUM = {count(*);count({;DISTINCT }$KEY);{sum;avg;min;max;stddev}($NUMBER);median(duration_ns);quantile_{cont;disc}(duration_ns, {0.5;0.99});sum(CASE WHEN $TEST THEN 1 ELSE 0 END);sum(duration_ns) FILTER (WHERE $TEST);max(name)}
FRAME = {;;ROWS BETWEEN {5;UNBOUNDED} PRECEDING AND {1 PRECEDING;CURRENT ROW;3 FOLLOWING}}
JOIN = {JOIN;LEFT JOIN;RIGHT JOIN;FULL JOIN}
SELECT $SUM AS a, $SUM AS b FROM kernels WHERE $WHERE
SELECT $KEY AS k, $SUM AS a, $SUM AS b FROM kernels WHERE $WHERE GROUP BY 1
SELECT $KEY AS k, $KEY AS j, $SUM AS a FROM kernels GROUP BY ALL HAVING count(*) > {1;20} ORDER BY k DESC, j LIMIT 30
SELECT $KEY AS k, 100 * sum(duration_ns) / {sum(sum(duration_ns)) OVER ();(SELECT sum(duration_ns) FROM commands)} AS share FROM kernels WHERE $WHERE GROUP BY 1
SELECT start_ns, $NUMBER AS n FROM kernels WHERE $WHERE ORDER BY n {;DESC;NULLS FIRST}, start_ns LIMIT 20 OFFSET {0;7}
SELECT start_ns, {sum;avg;min;max;count}($NUMBER) OVER (PARTITION BY $KEY ORDER BY start_ns, correlation, process $FRAME) AS w FROM kernels WHERE $WHERE
SELECT start_ns, {{rank;dense_rank;cume_dist}();{sum;avg;max}($NUMBER)} OVER ({;PARTITION BY $KEY} ORDER BY $KEY {;DESC}) AS w FROM kernels WHERE $WHERE
SELECT start_ns, {count(*);sum(duration_ns)} OVER (PARTITION BY device ORDER BY start_ns RANGE {1000000;50000} PRECEDING) AS w FROM kernels
SELECT start_ns - {lag;lead}(start_ns + duration_ns) OVER (PARTITION BY device, queue ORDER BY start_ns, correlation) AS gap FROM kernels WHERE $WHERE
SELECT c.name, count(*) AS n, count(k.name) AS m, sum(k.duration_ns - c.duration_ns) AS d FROM calls c $JOIN kernels k ON k.process = c.process AND k.correlation = c.correlation AND {true;k.duration_ns > c.duration_ns;c.duration_ns > 9000;k.step = 1} GROUP BY c.name
SELECT r.name, count(*) AS n, sum(k.duration_ns) AS t FROM {ranges r $JOIN kernels k;kernels k $JOIN ranges r} ON k.process = r.process AND {k.queued_ns BETWEEN r.start_ns AND r.start_ns + r.duration_ns;k.tid = r.tid AND k.start_ns >= r.start_ns AND k.start_ns + k.duration_ns <= r.start_ns + r.duration_ns;k.start_ns < r.start_ns + r.duration_ns AND r.start_ns < k.start_ns + k.duration_ns} GROUP BY r.name
SELECT s.step, s.rank, count(k.name) AS n FROM steps s $JOIN kernels k ON k.pid = s.pid AND {k.step = s.step;k.start_ns - s.start_ns BETWEEN 0 AND s.duration_ns} GROUP BY s.step, s.rank
SELECT count(*) AS n FROM kernels k WHERE duration_ns > {1;2} * (SELECT {avg;median;min}(duration_ns) FROM kernels j WHERE j.{name = k.name;step = k.step;line = k.line AND j.rank <> k.rank})
SELECT name, count(*) AS n FROM calls c WHERE {;NOT }{EXISTS (SELECT 1 FROM kernels WHERE process = c.process AND correlation = c.correlation AND $TEST);correlation IN (SELECT {correlation;line} FROM kernels WHERE $TEST)} GROUP BY name
SELECT name, step FROM kernels WHERE $WHERE {UNION;INTERSECT;EXCEPT;EXCEPT ALL} SELECT name, step FROM kernels WHERE $WHERE
