-- Stores final reports, each with its samples and its audit event. Returns the ids of those that were stored.
WITH given AS (
    SELECT * FROM unnest(
        $1::uuid[], $2::integer[], $3::bigint[], $4::text[], $5::text[], $6::text[], $7::text[], $8::text[], $9::text[],
        $10::text[], $11::timestamptz[], $12::boolean[], $13::text[], $14::text[], $15::bytea[], $16::bytea[],
        $17::bigint[], $18::bigint[], $19::float8[], $20::bytea[], $21::bytea[], $22::bytea[], $23::bytea[], $24::boolean[]
    ) AS given (
        id, claim, version_id, contract, version, dataset, partition, state, verdict,
        submitted_by, submitted_at, in_full, idempotency_key, fingerprint, summary, findings,
        rows_total, rows_invalid, completeness, samples, event, reading, content, has_dead_letters
    )
),
-- A queued validation has its row already, and no `version_id` here. It ends only if its job is removed.
job AS (
    DELETE FROM jobs
    WHERE EXISTS (SELECT FROM given WHERE version_id IS NULL)
      AND id = ANY($1)
      AND claims = (SELECT coalesce(claim, jobs.claims) FROM given WHERE given.id = jobs.id)
    RETURNING id
),
updated AS (
    UPDATE validations v
    SET state = g.state, verdict = g.verdict, summary = g.summary, findings = g.findings,
        rows_total = g.rows_total, rows_invalid = g.rows_invalid, completeness = g.completeness
    FROM given g
    WHERE EXISTS (SELECT FROM job) AND v.id = ANY(ARRAY(SELECT id FROM job)) AND g.id = v.id
    RETURNING v.id
),
-- Rows go in by key, so that two replicas with the same two idempotency keys cannot deadlock.
inserted AS (
    INSERT INTO validations (
        id, version_id, contract, version, dataset, partition, state, verdict, submitted_by, submitted_at, in_full,
        idempotency_key, fingerprint, summary, findings, rows_total, rows_invalid, completeness
    )
    SELECT id, version_id, contract, version, dataset, partition, state, verdict, submitted_by, submitted_at, in_full,
           idempotency_key, fingerprint, summary, findings, rows_total, rows_invalid, completeness
    FROM given
    WHERE version_id IS NOT NULL
    ORDER BY idempotency_key
    ON CONFLICT (submitted_by, idempotency_key) WHERE idempotency_key IS NOT NULL DO NOTHING
    RETURNING id
),
stored AS (
    SELECT * FROM given WHERE id = ANY(ARRAY(SELECT id FROM updated UNION ALL SELECT id FROM inserted))
),
cell_values AS (
    INSERT INTO samples (validation_id, samples) SELECT id, samples FROM stored WHERE samples IS NOT NULL
),
inline_batches AS (
    INSERT INTO kept_batches (validation_id, reading, content) SELECT id, reading, content FROM stored WHERE reading IS NOT NULL
),
dead_letters AS (
    INSERT INTO kept_dead_letters (validation_id) SELECT id FROM stored WHERE has_dead_letters RETURNING validation_id
),
claimed_files AS (
    DELETE FROM loose_files
    WHERE EXISTS (SELECT FROM dead_letters) AND file = ANY(ARRAY(SELECT validation_id FROM dead_letters))
),
indexed AS (
    INSERT INTO check_result_index (key, submitted_at, validation_id)
    SELECT key, submitted_at, id FROM unnest($25::uuid[], $26::bigint[]) AS entry (id, key) JOIN stored USING (id)
),
logged AS (
    INSERT INTO audit_events (kind, subject, event) SELECT 'report', id, event FROM stored
)
SELECT id AS "id!" FROM stored
