CREATE TABLE erased_samples (
    validation_id uuid        PRIMARY KEY REFERENCES validations,
    erased_at     timestamptz NOT NULL
);

-- Those that are in Sluice's own store.
CREATE TABLE kept_dead_letters (
    validation_id uuid        PRIMARY KEY REFERENCES validations,
    kept_at       timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE erased_references (
    file uuid PRIMARY KEY
);

-- The files that nothing names, yet or any more. A row comes before its file and goes after it, so a crash orphans none.
CREATE TABLE loose_files (
    shelf        text        NOT NULL,
    file         uuid        NOT NULL,
    delete_after timestamptz NOT NULL,
    PRIMARY KEY (file, shelf)
);

-- Every process empties its cache when this has gone up.
CREATE TABLE erasure_count (
    count bigint NOT NULL
);

INSERT INTO erasure_count VALUES (0);

CREATE TABLE legal_holds (
    id            uuid        PRIMARY KEY,
    contract      text        NOT NULL,
    validation_id uuid,
    since         timestamptz NOT NULL,
    until         timestamptz NOT NULL,
    lifted        boolean     NOT NULL,
    record        bytea       NOT NULL
);

CREATE VIEW legally_held AS
    SELECT v.id AS validation_id, h.id AS hold_id
    FROM legal_holds h
    JOIN validations v ON v.contract = h.contract AND v.submitted_at >= h.since AND v.submitted_at < h.until
    WHERE NOT h.lifted AND (h.validation_id IS NULL OR h.validation_id = coalesce(v.primary_id, v.id));

-- What retention leaves alone. A companion's batch is kept under its primary's id.
CREATE VIEW retained AS
    SELECT validation_id FROM legally_held
    UNION ALL
    SELECT unnest(ARRAY[v.id, coalesce(v.primary_id, v.id)]) FROM open_holds JOIN validations v ON v.id = validation_id
    UNION ALL
    SELECT coalesce(primary_id, validation_id) FROM jobs;
