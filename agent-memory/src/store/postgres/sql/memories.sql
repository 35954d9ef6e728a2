-- Strings are UTF-8 in bytea columns, because text cannot hold a NUL.

CREATE TABLE agent_memory_format (version integer NOT NULL);

CREATE TABLE agent_memory_partitions (
    namespace     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant        bytea NOT NULL,
    "user"        bytea NOT NULL,
    kind          bytea NOT NULL,
    root          bytea NOT NULL,
    thread        bytea NOT NULL,
    count         bigint NOT NULL DEFAULT 0,
    latest        bigint NOT NULL DEFAULT 0,
    latest_vector bigint NOT NULL DEFAULT 0,
    revision      bigint NOT NULL DEFAULT 0,
    UNIQUE (tenant, "user", kind, root, thread)
);

CREATE TABLE agent_memory_entries (
    namespace  bigint NOT NULL,
    version    bigint GENERATED ALWAYS AS IDENTITY,
    id         bytea NOT NULL,
    at         bigint NOT NULL,
    speaker    bytea,
    thread     bytea,
    agent      bytea,
    "user"     bytea,
    text       bytea NOT NULL,
    utc_offset integer NOT NULL DEFAULT 0,
    PRIMARY KEY (namespace, version)
);

CREATE TABLE agent_memory_vectors (
    namespace bigint NOT NULL,
    version   bigint NOT NULL,
    sequence  bigint GENERATED ALWAYS AS IDENTITY,
    model     bytea NOT NULL,
    data      bytea NOT NULL,
    PRIMARY KEY (namespace, version),
    FOREIGN KEY (namespace, version) REFERENCES agent_memory_entries ON DELETE CASCADE
);

CREATE TABLE agent_memory_pages (
    namespace bigint NOT NULL,
    key       bigint NOT NULL,
    data      bytea NOT NULL,
    PRIMARY KEY (namespace, key)
);
-- Pages are rewritten often, and compressing them would cost more than it saves.
ALTER TABLE agent_memory_pages ALTER data SET STORAGE EXTERNAL;

INSERT INTO agent_memory_format VALUES (0);
