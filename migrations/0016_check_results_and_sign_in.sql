-- Finds the reports that have a result with some status, on one column or on any. The results themselves are only in
-- the reports. A key is the first eight bytes of the SHA-256 of the contract, the status and the column, a line each.
CREATE TABLE check_result_index (
    key           bigint      NOT NULL,
    submitted_at  timestamptz NOT NULL,
    validation_id uuid        NOT NULL
) WITH (autovacuum_vacuum_insert_scale_factor = 0.02);

WITH reports AS (
    -- `jsonb` cannot hold a NUL, so a key has U+FFFD in its place.
    SELECT id, contract, submitted_at,
           CASE WHEN position('\\u0000'::bytea IN findings) = 0 THEN document
                ELSE regexp_replace(document, '(?<!\\)((?:\\\\)*)\\u0000', '\1' || chr(92) || 'ufffd', 'g')
           END::jsonb AS findings
    FROM validations, convert_from(findings, 'UTF8') AS document
    WHERE state = 'finished' AND NOT shadow
    OFFSET 0
)
INSERT INTO check_result_index (key, submitted_at, validation_id)
SELECT ('x' || left(encode(sha256(convert_to(contract || E'\n' || topic, 'UTF8')), 'hex'), 16))::bit(64)::bigint,
       submitted_at, id
FROM reports, LATERAL (
    SELECT DISTINCT topic
    FROM jsonb_to_recordset((findings -> 'checks') || (findings -> 'read_errors')) AS result (status text, "column" text),
         coalesce(result.status, 'failed') AS outcome,
         unnest(ARRAY[outcome, outcome || E'\n' || result."column"]) AS topic
    WHERE topic IS NOT NULL
) AS topics;

ALTER TABLE check_result_index ADD PRIMARY KEY (key, submitted_at, validation_id);

-- A session belongs to a key, or to a person who signed in with the OpenID Connect issuer.
ALTER TABLE sessions
    ALTER masked_key_digest DROP NOT NULL,
    ADD person bytea,
    ADD CHECK ((person IS NULL) <> (masked_key_digest IS NULL));
