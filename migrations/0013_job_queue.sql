-- One queue for all background work. A job has the id of what it works on: a validation, a replay, a pipeline run or a
-- webhook message. Its row lives until that work has ended.
DROP VIEW retained;

ALTER TABLE jobs DROP CONSTRAINT jobs_validation_id_fkey;
ALTER TABLE jobs RENAME validation_id TO id;
ALTER TABLE jobs RENAME primary_id    TO waits_for;
ALTER TABLE jobs RENAME rows_judged   TO rows_done;
-- A validation's contract, by which validations take turns; or a message's webhook, which gets one at a time.
ALTER TABLE jobs RENAME contract      TO group_key;
ALTER TABLE jobs
    ADD kind text NOT NULL DEFAULT 'validation'
        CHECK (kind IN ('validation', 'replay', 'pipeline_run', 'webhook_message')),
    ALTER instructions SET DEFAULT '',
    ALTER group_key    SET DEFAULT '';
ALTER TABLE jobs ALTER kind DROP DEFAULT;

CREATE INDEX jobs_in_order ON jobs (kind, turn, available_at, id);

INSERT INTO jobs (kind, id, available_at, attempts, claims)
SELECT 'replay', id, available_at, attempts, claims FROM replays WHERE finished_at IS NULL;

INSERT INTO jobs (kind, id, available_at, attempts, claims)
SELECT 'pipeline_run', id, available_at, attempts, claims FROM pipeline_runs WHERE state = 'running';

INSERT INTO jobs (kind, id, available_at, attempts, group_key)
SELECT 'webhook_message', id, next_attempt_at, attempts, webhook_id FROM webhook_messages WHERE state = 'pending';

ALTER TABLE replays          DROP available_at, DROP attempts, DROP claims;
ALTER TABLE pipeline_runs    DROP available_at, DROP attempts, DROP claims;
ALTER TABLE webhook_messages DROP next_attempt_at;
DROP INDEX pipeline_runs_to_do;

-- The validations that retention leaves alone. A secondary validation's batch is stored under its primary's id.
CREATE VIEW retained AS
    SELECT validation_id FROM legally_held
    UNION ALL
    SELECT unnest(ARRAY[v.id, coalesce(v.primary_id, v.id)]) FROM open_holds JOIN validations v ON v.id = validation_id
    UNION ALL
    SELECT coalesce(waits_for, id) FROM jobs WHERE kind = 'validation';
