-- `_names` are a thread's tenant, user, root agent and name. Times and leases are in microseconds.
-- The error AM409 is a conflict and AM404 something missing. Each undoes all that the function has done.

CREATE FUNCTION agent_memory_now() RETURNS bigint LANGUAGE sql AS $$
    SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
$$;

CREATE FUNCTION agent_memory_thread(_names bytea[]) RETURNS agent_memory_threads LANGUAGE plpgsql STABLE AS $$
DECLARE
    _thread agent_memory_threads;
BEGIN
    SELECT * INTO _thread FROM agent_memory_threads
    WHERE (tenant, "user", root, name) = (_names[1], _names[2], _names[3], _names[4]);
    RETURN _thread;
END $$;

CREATE FUNCTION agent_memory_check_holder(_found bytea, _holder bytea) RETURNS void LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF _found IS NULL THEN
        RAISE 'the thread was deleted' USING ERRCODE = 'AM404';
    ELSIF _found <> _holder THEN
        RAISE 'another run has claimed the thread' USING ERRCODE = 'AM409';
    END IF;
END $$;

CREATE FUNCTION agent_memory_records_after(_names bytea[], _seq bigint, _limit bigint)
RETURNS SETOF agent_memory_records LANGUAGE plpgsql STABLE AS $$
DECLARE
    _thread bigint := (agent_memory_thread(_names)).thread;
BEGIN
    RETURN QUERY SELECT * FROM agent_memory_records WHERE thread = _thread AND seq > _seq ORDER BY seq LIMIT _limit;
END $$;

CREATE FUNCTION agent_memory_records_numbered(_names bytea[], _seqs bigint[])
RETURNS SETOF agent_memory_records LANGUAGE plpgsql STABLE AS $$
DECLARE
    _thread bigint := (agent_memory_thread(_names)).thread;
BEGIN
    RETURN QUERY SELECT found.* FROM unnest(_seqs) AS wanted,
        LATERAL (SELECT * FROM agent_memory_records WHERE thread = _thread AND seq = wanted OFFSET 0) AS found;
END $$;

CREATE FUNCTION agent_memory_records_at(_names bytea[], _start bigint, _end bigint)
RETURNS SETOF agent_memory_records LANGUAGE plpgsql STABLE AS $$
DECLARE
    _thread bigint := (agent_memory_thread(_names)).thread;
BEGIN
    RETURN QUERY SELECT * FROM agent_memory_records
    WHERE -thread = -_thread AND position >= _start AND position < _end;
END $$;

CREATE FUNCTION agent_memory_last_records(_names bytea[], _count bigint)
RETURNS SETOF agent_memory_records LANGUAGE plpgsql STABLE AS $$
DECLARE
    _thread bigint := (agent_memory_thread(_names)).thread;
    _last bigint := position FROM agent_memory_records
                    WHERE -thread = -_thread AND position IS NOT NULL ORDER BY position DESC LIMIT 1;
BEGIN
    RETURN QUERY SELECT * FROM agent_memory_records WHERE -thread = -_thread AND position > _last - _count;
END $$;

CREATE FUNCTION agent_memory_records_from_snapshot(_names bytea[], _before bigint)
RETURNS SETOF agent_memory_records LANGUAGE plpgsql STABLE AS $$
DECLARE
    _thread bigint := (agent_memory_thread(_names)).thread;
    _snapshot bigint := seq FROM agent_memory_records
                        WHERE -thread = -_thread AND is_snapshot AND seq < _before ORDER BY seq DESC LIMIT 1;
BEGIN
    RETURN QUERY SELECT * FROM agent_memory_records
    WHERE thread = _thread AND seq >= coalesce(_snapshot, 0) AND seq < _before;
END $$;

-- Gives the thread's last sequence number, its rows from the snapshot on, and its signals.
CREATE FUNCTION agent_memory_claim(_names bytea[], _holder bytea, _lease bigint)
RETURNS TABLE (what text, seq bigint, "position" bigint, is_snapshot boolean, attachments text, body bytea)
LANGUAGE plpgsql AS $$
DECLARE
    _thread bigint;
    _last_seq bigint;
BEGIN
    SET LOCAL synchronous_commit = off;
    INSERT INTO agent_memory_threads AS known (tenant, "user", root, name, holder, lease_end)
    VALUES (_names[1], _names[2], _names[3], _names[4], _holder, agent_memory_now() + _lease)
    ON CONFLICT (tenant, "user", root, name) DO UPDATE SET holder = _holder, lease_end = agent_memory_now() + _lease
    WHERE known.holder = _holder OR known.lease_end <= agent_memory_now()
    RETURNING thread, last_seq INTO _thread, _last_seq;
    IF NOT FOUND THEN
        RAISE 'another run holds the thread' USING ERRCODE = 'AM409';
    END IF;
    RETURN QUERY
        SELECT 'last_seq', _last_seq, NULL::bigint, NULL::boolean, NULL::text, NULL::bytea
        UNION ALL SELECT 'row', r.seq, r.position, r.is_snapshot, r.attachments, r.body
                  FROM agent_memory_records_from_snapshot(_names, _last_seq + 1) AS r
        UNION ALL SELECT 'signal', s.id, NULL, NULL, NULL, s.body FROM agent_memory_signals AS s WHERE s.thread = _thread;
END $$;

-- `_added` and `_removed` have a JSON array of ids for each row that refers to attachments.
CREATE FUNCTION agent_memory_count_uses(_names bytea[], _added text[], _removed text[], _ids text[], _files bytea[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _id text;
    _change bigint;
    _uses bigint;
BEGIN
    -- In one order, so that two writers cannot each lock a file that the other needs.
    FOR _id, _change IN
        SELECT id, sum(change)
        FROM (SELECT unnest(_added), 1 UNION ALL SELECT unnest(_removed), -1) AS changes (ids, change),
             json_array_elements_text(ids::json) AS id
        GROUP BY id ORDER BY id
    LOOP
        UPDATE agent_memory_attachments SET uses = uses + _change
        WHERE (tenant, "user", id) = (_names[1], _names[2], _id) RETURNING uses INTO _uses;
        IF _uses = 0 THEN
            DELETE FROM agent_memory_attachments WHERE (tenant, "user", id) = (_names[1], _names[2], _id);
        ELSIF _uses IS NULL AND _id = ANY (_ids) THEN
            INSERT INTO agent_memory_attachments AS known (tenant, "user", id, uses, data)
            VALUES (_names[1], _names[2], _id, _change, _files[array_position(_ids, _id)])
            ON CONFLICT (tenant, "user", id) DO UPDATE SET uses = known.uses + _change;
        ELSIF _uses IS NULL AND _change > 0 THEN
            RAISE 'an attachment is missing' USING ERRCODE = 'AM404';
        END IF;
    END LOOP;
END $$;

-- Removes the rows from `_start` up to `_end` with the tasks that end among them, and gives the attachments of those that had any.
CREATE FUNCTION agent_memory_remove(_thread bigint, _name bytea, _start bigint, _end bigint)
RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    _removed text[];
BEGIN
    DELETE FROM agent_memory_tasks WHERE name = _name AND -thread = -_thread AND last_seq >= _start AND last_seq < _end;
    WITH removed AS (
        DELETE FROM agent_memory_records WHERE thread = _thread AND seq >= _start AND seq < _end RETURNING attachments)
    SELECT array_agg(attachments) INTO _removed FROM removed WHERE attachments IS NOT NULL;
    RETURN _removed;
END $$;

CREATE FUNCTION agent_memory_append(
    _names bytea[], _holder bytea, _lease bigint, _remove_starts bigint[], _remove_ends bigint[],
    _seqs bigint[], _positions bigint[], _snapshots boolean[], _attachments text[], _bodies bytea[],
    _file_ids text[], _files bytea[], _progress text, _agent bytea, _signals_read bigint, _release boolean,
    _task_ids bytea[], _task_agents bytea[], _task_callers bytea[], _task_end_users bytea[],
    _task_states text[], _task_times bigint[], _task_last_seqs bigint[], _task_records text[]
) RETURNS SETOF agent_memory_signals LANGUAGE plpgsql AS $$
DECLARE
    _thread agent_memory_threads;
    _removed text[];
    _added text[];
BEGIN
    SELECT * INTO _thread FROM agent_memory_threads
    WHERE (tenant, "user", root, name) = (_names[1], _names[2], _names[3], _names[4]) FOR UPDATE;
    PERFORM agent_memory_check_holder(_thread.holder, _holder);

    -- A batch that is sent again has made its removal, which might now take its own rows.
    IF coalesce(_seqs[1] > _thread.last_seq, true) THEN
        FOR _range IN 1 .. cardinality(_remove_starts) LOOP
            _removed := _removed || agent_memory_remove(_thread.thread, _names[4], _remove_starts[_range], _remove_ends[_range]);
        END LOOP;
    END IF;
    IF _seqs[cardinality(_seqs)] > _thread.last_seq THEN
        WITH added AS (
            INSERT INTO agent_memory_records (thread, seq, position, is_snapshot, attachments, body)
            SELECT _thread.thread, * FROM unnest(_seqs, _positions, _snapshots, _attachments, _bodies) AS given (seq)
            WHERE seq > _thread.last_seq RETURNING attachments)
        SELECT array_agg(attachments) INTO _added FROM added WHERE attachments IS NOT NULL;
        _thread.last_seq := _seqs[cardinality(_seqs)];
        _thread.updated := greatest(agent_memory_now(), _thread.updated + 1);
        _thread.progress := _progress;
        _thread.agent := _agent;
        FOR _n IN 1 .. cardinality(_task_ids) LOOP
            INSERT INTO agent_memory_tasks AS known
            VALUES (_task_ids[_n], _thread.thread, _names[4], _task_agents[_n], _task_callers[_n], _task_end_users[_n],
                    _task_states[_n], _task_times[_n], _task_last_seqs[_n], _task_records[_n])
            ON CONFLICT (id) DO UPDATE
            SET (state, updated, last_seq, records) = (excluded.state, excluded.updated, excluded.last_seq, excluded.records)
            WHERE known.thread = excluded.thread;
        END LOOP;
    END IF;
    IF _added IS NOT NULL OR _removed IS NOT NULL THEN
        PERFORM agent_memory_count_uses(_names, _added, _removed, _file_ids, _files);
    END IF;

    IF _signals_read > 0 THEN
        DELETE FROM agent_memory_signals WHERE thread = _thread.thread AND id <= _signals_read;
    END IF;
    RETURN QUERY SELECT * FROM agent_memory_signals WHERE thread = _thread.thread;
    _release := _release AND NOT FOUND;
    IF _release AND _thread.last_seq = 0 THEN
        DELETE FROM agent_memory_threads WHERE thread = _thread.thread;
    ELSE
        UPDATE agent_memory_threads
        SET (last_seq, updated, progress, agent) = (_thread.last_seq, _thread.updated, _thread.progress, _thread.agent),
            lease_end = CASE WHEN _release THEN 0 ELSE agent_memory_now() + _lease END
        WHERE thread = _thread.thread;
    END IF;
END $$;

CREATE FUNCTION agent_memory_signal(_names bytea[], _body bytea) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _thread bigint;
BEGIN
    -- A change to the row, unlike a lock, is noticed by a release at any level of isolation.
    UPDATE agent_memory_threads SET lease_end = lease_end
    WHERE (tenant, "user", root, name) = (_names[1], _names[2], _names[3], _names[4]) AND lease_end > agent_memory_now()
    RETURNING thread INTO _thread;
    IF FOUND THEN
        INSERT INTO agent_memory_signals (thread, body) VALUES (_thread, _body);
    END IF;
    RETURN _thread IS NOT NULL;
END $$;

-- With a null holder, it does not matter who holds the thread.
CREATE FUNCTION agent_memory_unread(_names bytea[], _holder bytea)
RETURNS SETOF agent_memory_signals LANGUAGE plpgsql STABLE AS $$
DECLARE
    _thread agent_memory_threads := agent_memory_thread(_names);
BEGIN
    IF _holder IS NOT NULL THEN
        PERFORM agent_memory_check_holder(_thread.holder, _holder);
    END IF;
    RETURN QUERY SELECT * FROM agent_memory_signals WHERE thread = _thread.thread;
END $$;

CREATE FUNCTION agent_memory_attachments_with_ids(_tenant bytea, _user bytea, _ids text[])
RETURNS SETOF agent_memory_attachments LANGUAGE plpgsql STABLE AS $$
DECLARE
    _id text;
BEGIN
    FOR _id IN SELECT DISTINCT unnest(_ids) LOOP
        RETURN QUERY SELECT * FROM agent_memory_attachments WHERE (tenant, "user", id) = (_tenant, _user, _id);
    END LOOP;
END $$;

CREATE TYPE agent_memory_listed AS (
    tenant bytea, "user" bytea, root bytea, name bytea,
    agent bytea, updated bigint, progress text, is_held boolean, last_seq bigint, metadata bytea
);

CREATE FUNCTION agent_memory_list_one(_names bytea[]) RETURNS SETOF agent_memory_listed LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT tenant, "user", root, name, agent, updated, progress, lease_end > agent_memory_now(), last_seq, metadata
    FROM agent_memory_thread(_names) WHERE last_seq > 0;
END $$;

CREATE FUNCTION agent_memory_list_of_user(
    _tenant bytea, _user bytea, _root bytea, _updated bigint, _name bytea, _limit bigint
) RETURNS SETOF agent_memory_listed LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT tenant, "user", root, name, agent, updated, progress, lease_end > agent_memory_now(), last_seq, metadata
    FROM agent_memory_threads
    WHERE int4send(length(tenant)) || tenant || "user" = int4send(length(_tenant)) || _tenant || _user
      AND root = _root AND last_seq > 0 AND (updated, name) < (_updated, _name)
    ORDER BY updated DESC, name DESC LIMIT _limit;
END $$;

CREATE FUNCTION agent_memory_list_abandoned(_updated bigint, _limit bigint)
RETURNS SETOF agent_memory_listed LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT tenant, "user", root, name, agent, updated, progress, false, last_seq, metadata
    FROM agent_memory_threads WHERE progress = 'working' AND lease_end <= agent_memory_now() AND updated < _updated
    ORDER BY updated DESC LIMIT _limit;
END $$;

CREATE FUNCTION agent_memory_threads_of(_tenant bytea, _user bytea)
RETURNS TABLE (tenant bytea, "user" bytea, root bytea, name bytea) LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _user IS NULL THEN
        RETURN QUERY SELECT t.tenant, t.user, t.root, t.name FROM agent_memory_threads AS t WHERE t.tenant = _tenant;
    ELSE
        RETURN QUERY SELECT t.tenant, t.user, t.root, t.name FROM agent_memory_threads AS t
        WHERE t.tenant = _tenant AND t.user = _user;
    END IF;
END $$;

CREATE FUNCTION agent_memory_set_metadata(_names bytea[], _metadata bytea) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE agent_memory_threads SET metadata = _metadata
    WHERE (tenant, "user", root, name) = (_names[1], _names[2], _names[3], _names[4]);
    RETURN FOUND;
END $$;

CREATE FUNCTION agent_memory_delete(_names bytea[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _thread bigint;
    _last_seq bigint;
BEGIN
    DELETE FROM agent_memory_threads WHERE (tenant, "user", root, name) = (_names[1], _names[2], _names[3], _names[4])
    RETURNING thread, last_seq INTO _thread, _last_seq;
    DELETE FROM agent_memory_signals WHERE thread = _thread;
    PERFORM agent_memory_count_uses(_names, NULL, agent_memory_remove(_thread, _names[4], 0, _last_seq + 1), NULL, NULL);
    RETURN _thread IS NOT NULL;
END $$;
