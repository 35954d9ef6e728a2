-- Whatever a process of version 1 does begins at this table, so under a new name it all fails.
-- The renaming waits for the writes that it has under way.
ALTER TABLE agent_memory_namespaces RENAME TO agent_memory_partitions;
ALTER TABLE agent_memory_partitions ADD COLUMN revision bigint NOT NULL DEFAULT 0;

ALTER TABLE agent_memory_entries
    ADD COLUMN utc_offset integer NOT NULL DEFAULT 0,
    DROP CONSTRAINT agent_memory_entries_namespace_id_key;
ALTER TABLE agent_memory_vectors DROP CONSTRAINT agent_memory_vectors_namespace_sequence_key;

CREATE TABLE agent_memory_pages (
    namespace bigint NOT NULL,
    key       bigint NOT NULL,
    data      bytea NOT NULL,
    PRIMARY KEY (namespace, key)
);
-- Pages are rewritten often, and compressing them would cost more than it saves.
ALTER TABLE agent_memory_pages ALTER data SET STORAGE EXTERNAL;
