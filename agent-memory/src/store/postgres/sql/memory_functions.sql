-- `_parts` are a namespace's tenant, user, kind, root agent and thread.
-- The error AM409 is a conflict, and undoes all that the function has done.

CREATE FUNCTION agent_memory_head(_parts bytea[]) RETURNS SETOF agent_memory_partitions
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT * FROM agent_memory_partitions
    WHERE (tenant, "user", kind, root, thread) = (_parts[1], _parts[2], _parts[3], _parts[4], _parts[5]);
END $$;

CREATE FUNCTION agent_memory_namespaces_of(_tenant bytea, _user bytea) RETURNS SETOF agent_memory_partitions
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF _user IS NULL THEN
        RETURN QUERY SELECT * FROM agent_memory_partitions WHERE tenant = _tenant;
    ELSE
        RETURN QUERY SELECT * FROM agent_memory_partitions WHERE tenant = _tenant AND "user" = _user;
    END IF;
END $$;

CREATE FUNCTION agent_memory_entries_after(_parts bytea[], _version bigint, _limit bigint)
RETURNS SETOF agent_memory_entries LANGUAGE plpgsql STABLE AS $$
DECLARE
    _namespace bigint := namespace FROM agent_memory_head(_parts);
BEGIN
    RETURN QUERY SELECT * FROM agent_memory_entries
    WHERE namespace = _namespace AND version > _version ORDER BY version LIMIT _limit;
END $$;

CREATE FUNCTION agent_memory_entries_with_versions(_parts bytea[], _versions bigint[])
RETURNS SETOF agent_memory_entries LANGUAGE plpgsql STABLE AS $$
DECLARE
    _namespace bigint := namespace FROM agent_memory_head(_parts);
    _version bigint;
BEGIN
    -- `= ANY` on an index's second column may become a filter.
    FOREACH _version IN ARRAY _versions LOOP
        RETURN QUERY SELECT * FROM agent_memory_entries WHERE namespace = _namespace AND version = _version;
    END LOOP;
END $$;

CREATE FUNCTION agent_memory_entries_with_ids(_parts bytea[], _ids bytea[])
RETURNS SETOF agent_memory_entries LANGUAGE plpgsql STABLE AS $$
DECLARE
    _namespace bigint := namespace FROM agent_memory_head(_parts);
BEGIN
    RETURN QUERY SELECT * FROM agent_memory_entries
    WHERE int8send(namespace) || id = ANY (ARRAY(SELECT int8send(_namespace) || unnest(_ids)));
END $$;

CREATE FUNCTION agent_memory_versions(_parts bytea[]) RETURNS SETOF bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    _namespace bigint := namespace FROM agent_memory_head(_parts);
BEGIN
    RETURN QUERY SELECT version FROM agent_memory_entries WHERE namespace = _namespace ORDER BY version;
END $$;

-- A null agent or thread stands for any, but a null user is no user unless `_any_user`.
CREATE FUNCTION agent_memory_versions_from(
    _parts bytea[], _any_user boolean, _user bytea, _agent bytea, _thread bytea, _since bigint
) RETURNS SETOF bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    _namespace bigint := namespace FROM agent_memory_head(_parts);
BEGIN
    IF _any_user THEN
        RETURN QUERY SELECT version FROM agent_memory_entries
        WHERE namespace = _namespace AND (_thread IS NULL OR thread = _thread)
          AND (_agent IS NULL OR agent = _agent) AND at >= _since;
    ELSIF _thread IS NULL THEN
        RETURN QUERY SELECT version FROM agent_memory_entries
        WHERE -namespace = -_namespace AND coalesce("user", '\xff') = coalesce(_user, '\xff')
          AND (_agent IS NULL OR agent = _agent) AND at >= _since;
    ELSE
        RETURN QUERY SELECT version FROM agent_memory_entries
        WHERE -namespace = -_namespace AND coalesce("user", '\xff') = coalesce(_user, '\xff') AND thread = _thread
          AND (_agent IS NULL OR agent = _agent) AND at >= _since;
    END IF;
END $$;

CREATE FUNCTION agent_memory_pages_between(_parts bytea[], _firsts bigint[], _lasts bigint[])
RETURNS SETOF agent_memory_pages LANGUAGE plpgsql STABLE AS $$
DECLARE
    _namespace bigint := namespace FROM agent_memory_head(_parts);
    _range record;
BEGIN
    FOR _range IN SELECT * FROM unnest(_firsts, _lasts) AS given (first, last) LOOP
        RETURN QUERY SELECT * FROM agent_memory_pages
        WHERE namespace = _namespace AND key BETWEEN _range.first AND _range.last ORDER BY key;
    END LOOP;
END $$;

-- With a `_holder`, it does and gives nothing unless that was the last to claim the thread `_names`.
-- The arguments from `_base` on are the change to the index. With none, `_base` is null.
CREATE FUNCTION agent_memory_commit(
    _parts bytea[], _names bytea[], _holder bytea,
    _remove bigint[], _ids bytea[], _texts bytea[], _times bigint[], _offsets bigint[],
    _speakers bytea[], _threads bytea[], _agents bytea[], _users bytea[],
    _base bigint, _revision bigint, _added bigint[], _keys bigint[], _pages bytea[]
) RETURNS SETOF bigint LANGUAGE plpgsql AS $$
DECLARE
    _namespace bigint;
    _count bigint;
    _version bigint;
    _versions bigint[];
    _old_revision bigint;
    _key bigint;
BEGIN
    IF _holder IS NOT NULL THEN
        -- The lock makes an erasure wait, and then find these entries.
        PERFORM FROM agent_memory_threads
        WHERE (tenant, "user", root, name) = (_names[1], _names[2], _names[3], _names[4]) AND holder = _holder
        FOR KEY SHARE;
        IF NOT FOUND THEN
            RETURN;
        END IF;
    END IF;

    -- The namespace's row is locked before any version is drawn, so versions commit in order.
    INSERT INTO agent_memory_partitions AS known (tenant, "user", kind, root, thread)
    VALUES (_parts[1], _parts[2], _parts[3], _parts[4], _parts[5])
    ON CONFLICT (tenant, "user", kind, root, thread) DO UPDATE SET count = known.count
    RETURNING namespace, count + cardinality(_ids) - cardinality(_remove), revision
    INTO _namespace, _count, _old_revision;

    IF _base IS NULL THEN
        _revision := CASE WHEN cardinality(_remove) = 0 THEN _old_revision ELSE 0 END;
    ELSIF _base <> _old_revision OR cardinality(_added) <> (
        SELECT count(*) FROM agent_memory_entries
        WHERE namespace = _namespace AND version BETWEEN _added[1] AND _added[cardinality(_added)]
    ) THEN
        RAISE 'the index is out of date' USING ERRCODE = 'AM409';
    ELSIF cardinality(_keys) > 0 THEN
        INSERT INTO agent_memory_pages
        SELECT _namespace, * FROM unnest(_keys, _pages) AS given (key, data) WHERE data <> ''
        ON CONFLICT (namespace, key) DO UPDATE SET data = excluded.data;
        FOR _key IN SELECT key FROM unnest(_keys, _pages) AS given (key, data) WHERE data = '' LOOP
            DELETE FROM agent_memory_pages WHERE namespace = _namespace AND key = _key;
        END LOOP;
    END IF;
    IF _old_revision <> 0 AND (_revision = 0 OR _count = 0) THEN
        DELETE FROM agent_memory_pages WHERE namespace = _namespace;
    END IF;

    FOREACH _version IN ARRAY _remove LOOP
        DELETE FROM agent_memory_entries WHERE namespace = _namespace AND version = _version;
        IF NOT FOUND THEN
            RAISE 'an entry was removed by another writer' USING ERRCODE = 'AM409';
        END IF;
    END LOOP;
    WITH written AS (
        INSERT INTO agent_memory_entries (namespace, id, text, at, utc_offset, speaker, thread, agent, "user")
        SELECT _namespace, * FROM unnest(_ids, _texts, _times, _offsets, _speakers, _threads, _agents, _users)
        ON CONFLICT DO NOTHING RETURNING version)
    SELECT coalesce(array_agg(version ORDER BY version), '{}'), max(version) INTO _versions, _version FROM written;
    IF cardinality(_versions) < cardinality(_ids) THEN
        RAISE 'an entry was added by another writer' USING ERRCODE = 'AM409';
    END IF;

    IF _count = 0 THEN
        DELETE FROM agent_memory_partitions WHERE namespace = _namespace;
    ELSE
        UPDATE agent_memory_partitions SET count = _count, latest = greatest(latest, _version), revision = _revision
        WHERE namespace = _namespace;
    END IF;
    RETURN QUERY SELECT unnest(_versions);
END $$;

CREATE FUNCTION agent_memory_set_vectors(_parts bytea[], _model bytea, _versions bigint[], _vectors bytea[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _namespace bigint;
    _new record;
    _sequence bigint;
    _latest bigint;
BEGIN
    SELECT namespace INTO _namespace FROM agent_memory_partitions
    WHERE (tenant, "user", kind, root, thread) = (_parts[1], _parts[2], _parts[3], _parts[4], _parts[5])
    FOR UPDATE;
    FOR _new IN SELECT * FROM unnest(_versions, _vectors) AS given (version, data) LOOP
        INSERT INTO agent_memory_vectors (namespace, version, model, data)
        SELECT namespace, version, _model, _new.data FROM agent_memory_entries
        WHERE namespace = _namespace AND version = _new.version
        ON CONFLICT (namespace, version) DO UPDATE SET sequence = DEFAULT, model = _model, data = excluded.data
        RETURNING sequence INTO _sequence;
        _latest := greatest(_latest, _sequence);
    END LOOP;
    UPDATE agent_memory_partitions SET latest_vector = greatest(latest_vector, _latest) WHERE namespace = _namespace;
END $$;

CREATE FUNCTION agent_memory_vectors_after(_parts bytea[], _model bytea, _sequence bigint, _limit bigint)
RETURNS SETOF agent_memory_vectors LANGUAGE plpgsql STABLE AS $$
DECLARE
    _namespace bigint := namespace FROM agent_memory_head(_parts);
BEGIN
    RETURN QUERY SELECT * FROM agent_memory_vectors
    WHERE -namespace = -_namespace AND sequence > _sequence AND model = _model ORDER BY sequence LIMIT _limit;
END $$;
