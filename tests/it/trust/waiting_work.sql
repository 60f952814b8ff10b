-- Puts one piece of work back into each of the four queues that stored format 1 has, and lists them in `made_to_wait`.
SET session_replication_role = replica;
CREATE TABLE made_to_wait (id uuid);

WITH validation AS (
    UPDATE validations SET state = 'queued', verdict = NULL
    WHERE id = (
        SELECT max(id::text)::uuid FROM validations JOIN kept_batches ON validation_id = id
        WHERE verdict = 'passed' AND partition IS NULL AND content IS NULL
    )
    RETURNING id, contract
), cell_values AS (
    DELETE FROM samples WHERE validation_id IN (SELECT id FROM validation)
), job AS (
    INSERT INTO jobs (validation_id, contract, instructions)
    SELECT id, contract, '{"batch": {"kept": "generic"}, "samples": 5, "steps": null}' FROM validation
)
INSERT INTO made_to_wait SELECT id FROM validation;

UPDATE replayed_batches SET outcome = NULL, result = NULL;
WITH replay AS (UPDATE replays SET state = 'running', finished_at = NULL, attempts = 1 RETURNING id)
INSERT INTO made_to_wait SELECT id FROM replay;

WITH run AS (UPDATE pipeline_runs SET state = 'running', attempts = 1 RETURNING id)
INSERT INTO made_to_wait SELECT id FROM run;

UPDATE webhooks
SET address = convert_to(jsonb_set(convert_from(address, 'UTF8')::jsonb, '{url}', '"RECEIVER_URL"')::text, 'UTF8');
WITH message AS (
    UPDATE webhook_messages SET state = 'pending', next_attempt_at = now(), attempts = 5
    WHERE id = (SELECT id FROM webhook_messages ORDER BY id LIMIT 1)
    RETURNING id
)
INSERT INTO made_to_wait SELECT id FROM message;
