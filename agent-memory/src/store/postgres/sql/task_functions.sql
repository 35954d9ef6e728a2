-- Reads of the index of tasks, which `agent_memory_append` writes.

CREATE TYPE agent_memory_task AS (
    tenant bytea, "user" bytea, root bytea, name bytea,
    id bytea, agent bytea, caller bytea, end_user bytea, state text, updated bigint, records text
);

-- The subquery keeps the planner from starting with the threads.
CREATE VIEW agent_memory_tasks_with_threads AS
SELECT task.*, t.tenant, t.user, t.root, t.lease_end, t.updated AS thread_updated
FROM agent_memory_tasks AS task,
     LATERAL (SELECT * FROM agent_memory_threads WHERE thread = task.thread OFFSET 0) AS t;

CREATE FUNCTION agent_memory_task_one(_id bytea) RETURNS SETOF agent_memory_task LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT tenant, "user", root, name, id, agent, caller, end_user, state, updated, records
    FROM agent_memory_tasks_with_threads WHERE id = _id;
END $$;

-- A null `_end_user`, `_name` or `_state` matches any.
CREATE FUNCTION agent_memory_tasks_page(
    _agent bytea, _caller bytea, _end_user bytea, _name bytea, _state text, _since bigint,
    _updated bigint, _id bytea, _limit bigint
) RETURNS SETOF agent_memory_task LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _name IS NULL THEN
        RETURN QUERY SELECT tenant, "user", root, name, id, agent, caller, end_user, state, updated, records
        FROM agent_memory_tasks_with_threads
        WHERE int4send(length(agent)) || agent || caller = int4send(length(_agent)) || _agent || _caller
          AND (_end_user IS NULL OR end_user = _end_user) AND (_state IS NULL OR state = _state)
          AND updated >= _since AND (updated, id) < (_updated, _id)
        ORDER BY updated DESC, id DESC LIMIT _limit;
    ELSE
        RETURN QUERY SELECT tenant, "user", root, name, id, agent, caller, end_user, state, updated, records
        FROM agent_memory_tasks_with_threads
        WHERE name = _name AND agent = _agent AND caller = _caller
          AND (_end_user IS NULL OR end_user = _end_user) AND (_state IS NULL OR state = _state)
          AND updated >= _since AND (updated, id) < (_updated, _id)
        ORDER BY updated DESC, id DESC LIMIT _limit;
    END IF;
END $$;

CREATE FUNCTION agent_memory_tasks_count(
    _agent bytea, _caller bytea, _end_user bytea, _name bytea, _state text, _since bigint
) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _name IS NULL THEN
        RETURN count(*) FROM agent_memory_tasks
        WHERE int4send(length(agent)) || agent || caller = int4send(length(_agent)) || _agent || _caller
          AND (_end_user IS NULL OR end_user = _end_user) AND (_state IS NULL OR state = _state) AND updated >= _since;
    END IF;
    RETURN count(*) FROM agent_memory_tasks
    WHERE name = _name AND agent = _agent AND caller = _caller
      AND (_end_user IS NULL OR end_user = _end_user) AND (_state IS NULL OR state = _state) AND updated >= _since;
END $$;

CREATE FUNCTION agent_memory_tasks_active(_names bytea[]) RETURNS SETOF agent_memory_task LANGUAGE plpgsql STABLE AS $$
DECLARE
    _thread bigint := (agent_memory_thread(_names)).thread;
BEGIN
    RETURN QUERY SELECT _names[1], _names[2], _names[3], name, id, agent, caller, end_user, state, updated, records
    FROM agent_memory_tasks WHERE thread = _thread AND state IN ('submitted', 'working');
END $$;

CREATE FUNCTION agent_memory_tasks_unattended(_agent bytea) RETURNS SETOF agent_memory_task LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT tenant, "user", root, name, id, agent, caller, end_user, state, updated, records
    FROM agent_memory_tasks_with_threads
    WHERE state IN ('submitted', 'working') AND agent = _agent AND lease_end <= agent_memory_now();
END $$;

CREATE FUNCTION agent_memory_tasks_stale(_agent bytea, _before bigint, _limit bigint)
RETURNS SETOF agent_memory_task LANGUAGE plpgsql STABLE AS $$
DECLARE
    _prefix bytea := int4send(length(_agent)) || _agent;
BEGIN
    -- No UTF-8 has the byte that ends the range.
    RETURN QUERY SELECT tenant, "user", root, name, id, agent, caller, end_user, state, updated, records
    FROM agent_memory_tasks_with_threads
    WHERE int4send(length(agent)) || agent || caller BETWEEN _prefix AND _prefix || '\xff'::bytea
      AND updated < _before AND thread_updated < _before AND lease_end <= agent_memory_now()
    LIMIT _limit;
END $$;

