-- Replays are no part of a feed's history, so they have tables of their own.
CREATE TABLE replays (
    id           uuid        PRIMARY KEY,
    state        text        NOT NULL CHECK (state IN ('queued', 'running', 'finished', 'cancelled')),
    request      bytea       NOT NULL,
    candidate    bytea       NOT NULL,
    finished_at  timestamptz,
    -- The lease, as for jobs. Attempts count the claims since a batch was last done.
    available_at timestamptz NOT NULL DEFAULT now(),
    attempts     integer     NOT NULL DEFAULT 0,
    claims       integer     NOT NULL DEFAULT 0
);

CREATE INDEX replays_to_do ON replays (available_at) WHERE finished_at IS NULL;

-- Chosen when the replay is asked for. A row without an outcome is still to do.
CREATE TABLE replayed_batches (
    replay_id     uuid    NOT NULL REFERENCES replays,
    validation_id uuid    NOT NULL,
    outcome       text    CHECK (outcome IN ('unchanged', 'newly_failing', 'newly_passing', 'unavailable')),
    result        bytea,
    -- The checks behind a changed outcome.
    checks        bytea[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (replay_id, validation_id)
);

CREATE INDEX replayed_batches_to_do ON replayed_batches (replay_id, validation_id) WHERE outcome IS NULL;
