-- Beside many small namespaces, the planner expects every namespace to be small. It then finds any
-- index that begins with the namespace as good as any other, and may read a large one whole to find
-- a row. The same goes for threads. So no query can use two indexes: each of these begins with an
-- expression, or has a condition, that only the queries which it is meant for repeat.

CREATE UNIQUE INDEX agent_memory_entries_by_id ON agent_memory_entries ((int8send(namespace) || id));
-- No UTF-8 has the byte that stands for no user.
CREATE INDEX agent_memory_entries_by_origin
    ON agent_memory_entries ((-namespace), coalesce("user", '\xff'), thread);
CREATE INDEX agent_memory_vectors_in_order ON agent_memory_vectors ((-namespace), sequence);

CREATE INDEX agent_memory_threads_by_activity
    ON agent_memory_threads ((int4send(length(tenant)) || tenant || "user"), root, updated, name)
    WHERE last_seq > 0;
CREATE INDEX agent_memory_threads_working ON agent_memory_threads (updated) WHERE progress = 'working';
CREATE INDEX agent_memory_records_by_position
    ON agent_memory_records ((-thread), position) WHERE position IS NOT NULL;
CREATE INDEX agent_memory_snapshots ON agent_memory_records ((-thread), seq) WHERE is_snapshot;

CREATE INDEX agent_memory_tasks_by_caller
    ON agent_memory_tasks ((int4send(length(agent)) || agent || caller), updated, id);
CREATE INDEX agent_memory_tasks_by_thread ON agent_memory_tasks (name, (-thread));
CREATE INDEX agent_memory_tasks_active ON agent_memory_tasks (thread) WHERE state IN ('submitted', 'working');
