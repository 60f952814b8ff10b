-- An event is written here in the transaction of what it tells, so that writers never wait for each other.
CREATE TABLE audit_events (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind    text   NOT NULL,
    subject text   NOT NULL,
    event   bytea  NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- One sealer at a time moves the committed events here, and numbers them.
CREATE TABLE audit_log (
    position          bigint PRIMARY KEY,
    kind              text   NOT NULL,
    subject           text   NOT NULL,
    contract          text,
    contract_position bigint,
    day               date   NOT NULL,
    entry             bytea  NOT NULL,
    -- The hashes of the whole subtrees that end here, its leaf first.
    nodes             bytea  NOT NULL
);

CREATE INDEX audit_log_by_contract ON audit_log (contract, position);
CREATE INDEX audit_log_by_subject  ON audit_log (subject);
CREATE INDEX audit_log_by_kind     ON audit_log (kind, position) WHERE kind <> 'report';

CREATE TABLE audit_checkpoints (
    size bigint PRIMARY KEY,
    note text   NOT NULL
);

CREATE TRIGGER immutable BEFORE UPDATE           ON audit_events      FOR EACH ROW EXECUTE FUNCTION refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON audit_log         FOR EACH ROW EXECUTE FUNCTION refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON audit_checkpoints FOR EACH ROW EXECUTE FUNCTION refuse_change();
CREATE TRIGGER permanent BEFORE TRUNCATE ON audit_log         EXECUTE FUNCTION refuse_change();
CREATE TRIGGER permanent BEFORE TRUNCATE ON audit_checkpoints EXECUTE FUNCTION refuse_change();

-- The stored documents that an entry about this subject vouches for, as they are now.
-- A report's `listing` is the columns that lists and the gate go by.
CREATE FUNCTION vouched_documents(kind text, subject text, OUT names text[], OUT documents bytea[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    key CONSTANT uuid   := CASE WHEN subject ~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' THEN subject END;
    number CONSTANT bigint := CASE WHEN subject ~ '^[0-9]{1,18}$' THEN subject END;
BEGIN
    names := ARRAY['record'];
    CASE kind
    WHEN 'report' THEN
        names := ARRAY['summary', 'findings', 'values', 'delivery', 'listing'];
        SELECT ARRAY[v.summary, v.findings, s.samples, d.delivery,
                     convert_to(concat_ws(E'\n', v.contract, v.version, v.dataset, v.partition, v.state, v.verdict,
                                          v.submitted_by, (extract(epoch FROM v.submitted_at) * 1e6)::bigint,
                                          d.contract, d.dataset, d.line, d.partition,
                                          (extract(epoch FROM d.submitted_at) * 1e6)::bigint), 'UTF8')]
        INTO documents
        FROM validations v
        LEFT JOIN samples s ON s.validation_id = v.id
        LEFT JOIN deliveries d ON d.validation_id = v.id
        WHERE v.id = key;
    WHEN 'registration' THEN
        names := ARRAY['record', 'text'];
        SELECT ARRAY[summary, source] INTO documents FROM contract_versions WHERE id = number;
    WHEN 'verification' THEN
        names := ARRAY['record', 'text'];
        SELECT ARRAY[record, source] INTO documents FROM verifications WHERE id = key;
    WHEN 'pipeline' THEN
        names := ARRAY['record', 'text'];
        SELECT ARRAY[record, source] INTO documents FROM pipeline_versions WHERE id = key;
    WHEN 'pipeline_run' THEN
        SELECT ARRAY[record] INTO documents FROM pipeline_runs WHERE id = key;
    WHEN 'key' THEN
        names := ARRAY['record', 'secret'];
        SELECT ARRAY[record, secret_digest] INTO documents FROM api_keys WHERE id = key;
    WHEN 'lifecycle'  THEN SELECT ARRAY[event]     INTO documents FROM lifecycle_events   WHERE id = number;
    WHEN 'decision'   THEN SELECT ARRAY[decision]  INTO documents FROM decisions          WHERE id = number;
    WHEN 'waiver'     THEN SELECT ARRAY[waiver]    INTO documents FROM waivers            WHERE id = key;
    WHEN 'reference'  THEN SELECT ARRAY[reference] INTO documents FROM reference_versions WHERE file = key;
    WHEN 'legal_hold' THEN SELECT ARRAY[record]    INTO documents FROM legal_holds        WHERE id = key;
    ELSE
    END CASE;
    documents := coalesce(documents, '{}');
END
$$;

-- The stored records that must each have an entry in the log.
CREATE VIEW logged_subjects (kind, subject) AS
              SELECT 'report',       id::text   FROM validations WHERE state NOT IN ('queued', 'running')
    UNION ALL SELECT 'registration', id::text   FROM contract_versions
    UNION ALL SELECT 'decision',     id::text   FROM decisions
    UNION ALL SELECT 'waiver',       id::text   FROM waivers
    UNION ALL SELECT 'reference',    file::text FROM reference_versions
    UNION ALL SELECT 'key',          id::text   FROM api_keys
    UNION ALL SELECT 'legal_hold',   id::text   FROM legal_holds
    UNION ALL SELECT 'verification', id::text   FROM verifications
    UNION ALL SELECT 'pipeline',     id::text   FROM pipeline_versions
    UNION ALL SELECT 'pipeline_run', id::text   FROM pipeline_runs WHERE state IN ('finished', 'errored');
