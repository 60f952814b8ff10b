CREATE TABLE validations (
    id              uuid        PRIMARY KEY,
    version_id      bigint      NOT NULL REFERENCES contract_versions,
    contract        text        NOT NULL,
    version         text        NOT NULL,
    dataset         text        NOT NULL,
    partition       text,
    state           text        NOT NULL
        CHECK (state IN ('queued', 'running', 'finished', 'errored', 'cancelled')),
    verdict         text
        CHECK (verdict IN ('passed', 'degraded', 'failed', 'unreadable')),
    -- The validation whose batch this one judges too, for another line or in shadow.
    primary_id      uuid,
    shadow          boolean     NOT NULL DEFAULT false,
    outcome         text        NOT NULL
        GENERATED ALWAYS AS (CASE WHEN shadow THEN 'shadow ' ELSE '' END || coalesce(verdict, state)) STORED,
    -- A run of a released version that was no laxer than its contract.
    in_full         boolean     NOT NULL,
    rows_total      bigint,
    rows_invalid    bigint,
    completeness    double precision,
    submitted_by    text        NOT NULL,
    submitted_at    timestamptz NOT NULL,
    idempotency_key text,
    fingerprint     text,
    summary         bytea       NOT NULL,
    -- Without samples, which hold cell values and so live apart.
    findings        bytea,
    CHECK ((state = 'finished') = (verdict IS NOT NULL))
) WITH (
    -- A usual report fits in its row, which spares compressing it and a second table.
    toast_tuple_target = 8160,
    -- Lists read the indexes alone only where vacuum has been.
    autovacuum_vacuum_insert_scale_factor = 0.02
);

CREATE UNIQUE INDEX validations_by_idempotency_key
    ON validations (submitted_by, idempotency_key) WHERE idempotency_key IS NOT NULL;

CREATE INDEX validations_by_outcome   ON validations (outcome, submitted_at, id);
CREATE INDEX validations_by_contract  ON validations (contract, outcome, submitted_at, id);
CREATE INDEX validations_by_version   ON validations (version_id, outcome, submitted_at, id);
CREATE INDEX validations_by_number    ON validations (version, outcome, submitted_at, id);
CREATE INDEX validations_by_partition ON validations (partition, outcome, submitted_at, id) WHERE partition IS NOT NULL;

CREATE TRIGGER immutable_once_ended
    BEFORE UPDATE OR DELETE ON validations
    FOR EACH ROW WHEN (OLD.state NOT IN ('queued', 'running')) EXECUTE FUNCTION refuse_change();

-- Deleting a row erases a report's cell values and leaves its counts.
CREATE TABLE samples (
    validation_id uuid        PRIMARY KEY REFERENCES validations,
    samples       bytea       NOT NULL,
    kept_at       timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX samples_by_time ON samples (kept_at);

-- A row lives from a validation's submission to its end.
CREATE TABLE jobs (
    validation_id uuid             PRIMARY KEY REFERENCES validations,
    -- May hold a URL with its secrets, which therefore go when the job does.
    instructions  bytea            NOT NULL,
    -- The job waits until that validation's has gone.
    primary_id    uuid,
    -- When a worker may claim the job: now, after a failed attempt, or when a lease runs out.
    available_at  timestamptz      NOT NULL DEFAULT now(),
    attempts      integer          NOT NULL DEFAULT 0,
    -- Fences off a worker whose lease ran out. Unlike attempts, it never goes down.
    claims        integer          NOT NULL DEFAULT 0,
    started_at    timestamptz,
    rows_judged   bigint           NOT NULL DEFAULT 0,
    fraction      double precision NOT NULL DEFAULT 0,
    -- Contracts take turns: a job's turn comes after its contract's last, and not before the queue's first.
    contract      text             NOT NULL,
    turn          bigint           NOT NULL DEFAULT 0
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- The batches that are kept, under their validation's id.
CREATE TABLE kept_batches (
    validation_id uuid        PRIMARY KEY REFERENCES validations,
    kept_at       timestamptz NOT NULL DEFAULT now(),
    -- What judging it again needs beside its report.
    reading       bytea       NOT NULL,
    -- A small upload itself, in zstd. Any other batch is in the batch store.
    content       bytea
);

CREATE INDEX kept_batches_by_time ON kept_batches (kept_at);
