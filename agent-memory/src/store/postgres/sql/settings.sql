-- Each function finds its tables whatever the caller's search path. It has one plan, whatever the
-- statistics say: a walk along the one index that fits (see indexes.sql).
DO $$
DECLARE
    _function regprocedure;
BEGIN
    FOR _function IN
        SELECT oid FROM pg_proc
        WHERE pronamespace = quote_ident(current_schema())::regnamespace
          AND starts_with(proname, 'agent_memory_') AND proname <> 'agent_memory_now'
    LOOP
        EXECUTE format(
            'ALTER FUNCTION %s SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan
             SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off',
            _function);
    END LOOP;
END $$;
