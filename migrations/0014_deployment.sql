ALTER TABLE jobs
    DROP CONSTRAINT jobs_kind_check,
    ADD CHECK (kind IN ('validation', 'replay', 'pipeline_run', 'webhook_message', 'erasure')),
    -- Whether the job may run in a slot that is reserved for small batches.
    ADD may_be_small boolean NOT NULL DEFAULT false;

-- A receiver's `Retry-After` holds back all of its messages.
ALTER TABLE webhooks ADD paused_until timestamptz;

-- Erasures by value. The value itself is only in the instructions of the erasure's job.
CREATE TABLE erasures (
    id         uuid        PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    record     bytea       NOT NULL
);

-- Dead letters that a worker is about to write to a sink. Once the job has ended they are deleted from the sink,
-- unless the validation's report lists them.
CREATE TABLE unconfirmed_dead_letters (
    validation_id uuid        PRIMARY KEY REFERENCES validations,
    location      text        NOT NULL,
    check_after   timestamptz NOT NULL
);
