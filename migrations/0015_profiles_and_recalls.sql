-- Partitions are ordered by `day`, `dated_name` and `submitted_at`.
ALTER TABLE acceptances
    -- The date in the partition's name, or else the day of submission in UTC.
    ADD day        date,
    -- The partition's name if it has a date, which orders the hours of one day. Otherwise it is empty.
    ADD dated_name text COLLATE "C",
    ADD backfill   boolean NOT NULL DEFAULT false;

-- This finds the same dates as `Calendar::date_in`.
CREATE FUNCTION date_in_name(name text) RETURNS date LANGUAGE plpgsql AS $$
DECLARE
    found text[];
BEGIN
    FOR found IN
        SELECT regexp_matches(name, '(?:^|[^0-9-])-*((?:19|2[0-9])[0-9]{2})(?:-([0-9]{2})-([0-9]{2})|([0-9]{2})([0-9]{2}))', 'g')
    LOOP
        BEGIN
            RETURN make_date(found[1]::int, coalesce(found[2], found[4])::int, coalesce(found[3], found[5])::int);
        EXCEPTION WHEN datetime_field_overflow THEN
            CONTINUE;
        END;
    END LOOP;
    RETURN NULL;
END
$$;

-- New deliveries get these dates from `sla.partition`. A month that came in the next one would otherwise outrank it.
CREATE FUNCTION date_by_pattern(name text) RETURNS date LANGUAGE sql AS $$
    SELECT coalesce(
        date_in_name(name),
        date_in_name(regexp_replace(name, '(\d{4})[./_](\d\d)[./_](\d\d)', '\1-\2-\3')),
        date_in_name(regexp_replace(name, '(\d\d)\.(\d\d)\.(\d{4})', '\3-\2-\1')),
        date_in_name(regexp_replace(name, '^(\D*\d{4})[-/]?(\d\d)(?!\d)', '\1-\2-01'))
    )
$$;

ALTER TABLE acceptances DISABLE TRIGGER immutable;
UPDATE acceptances
SET (day, dated_name) = (
    SELECT coalesce(named, sent), CASE WHEN named IS NULL THEN '' ELSE partition END
    FROM (SELECT (submitted_at AT TIME ZONE 'UTC')::date AS sent) AS submission
    -- A later date is more likely a serial number.
    LEFT JOIN date_by_pattern(partition) AS named ON named <= sent OR date_in_name(partition) IS NOT NULL
);
ALTER TABLE acceptances ENABLE TRIGGER immutable;
ALTER TABLE acceptances ALTER day SET NOT NULL, ALTER dated_name SET NOT NULL;
DROP FUNCTION date_by_pattern, date_in_name;

CREATE INDEX acceptances_in_order     ON acceptances (contract, dataset, line, day, dated_name, submitted_at, place);
CREATE INDEX acceptances_by_partition ON acceptances (contract, dataset, line, partition, submitted_at, validation_id);

-- A report pins how many of its contract's recalls there were, so that a rerun sees the same history.
CREATE TABLE recalls (
    validation_id uuid        PRIMARY KEY REFERENCES deliveries,
    contract      text        NOT NULL,
    number        bigint      NOT NULL,
    recalled_at   timestamptz NOT NULL,
    UNIQUE (contract, number)
);

-- A feed's first `length` accepted deliveries, without those among the contract's first `recall_count` recalls.
CREATE FUNCTION history(contract text, dataset text, line text, length bigint, recall_count bigint)
RETURNS SETOF acceptances LANGUAGE sql STABLE AS $$
    SELECT * FROM acceptances a
    WHERE (a.contract, a.dataset, a.line) = ($1, $2, $3) AND a.place <= $4
      AND NOT EXISTS (SELECT FROM recalls r WHERE r.validation_id = a.validation_id AND r.number <= $5)
$$;

-- The delivery that stands for each partition of a history, the latest partition first. It leaves out the partition
-- `other_than`. If `up_to` is given, it also leaves out those after that partition, which has this date.
--
-- A feed that is newer than the table's statistics seems to have one row. The planner would then read the whole feed
-- once for each of its rows. Without sorting, it has to follow the two indexes that end the search early.
CREATE FUNCTION standing_deliveries(
    of_contract text, of_dataset text, of_line text, length bigint, recall_count bigint,
    other_than text, up_to date, most bigint
) RETURNS SETOF acceptances LANGUAGE plpgsql STABLE
SET enable_sort = off SET enable_incremental_sort = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM history(of_contract, of_dataset, of_line, length, recall_count) own
    WHERE own.partition IS DISTINCT FROM other_than
      AND own.day <= coalesce(up_to, 'infinity')
      AND (own.day = up_to AND own.dated_name > other_than) IS NOT TRUE
      AND own.validation_id = (
          SELECT latest.validation_id FROM history(of_contract, of_dataset, of_line, length, recall_count) latest
          WHERE latest.partition = own.partition
          ORDER BY latest.submitted_at DESC, latest.validation_id DESC
          LIMIT 1
      )
    ORDER BY own.day DESC, own.dated_name DESC, own.submitted_at DESC, own.place DESC
    LIMIT most;
END
$$;

-- A recall lists the validations that used a delivery as their reference.
CREATE INDEX validations_with_a_feed_as_reference ON validations (submitted_at)
    WHERE position('"validation":"' IN summary) > 0;

CREATE TABLE delivery_profiles (
    validation_id  uuid        PRIMARY KEY REFERENCES deliveries,
    version        smallint    NOT NULL,
    kept_at        timestamptz NOT NULL DEFAULT now(),
    without_values bytea       NOT NULL,
    -- An erasure sets it to null.
    with_values    bytea
);

CREATE INDEX delivery_profiles_by_time ON delivery_profiles (kept_at) WHERE with_values IS NOT NULL;

-- The windows that were missed, and whose batch has come since.
CREATE TABLE late_windows (
    contract      text        NOT NULL,
    dataset       text        NOT NULL,
    line          text        NOT NULL,
    due           timestamptz NOT NULL,
    validation_id uuid        NOT NULL UNIQUE REFERENCES deliveries,
    PRIMARY KEY (contract, dataset, line, due)
);

CREATE INDEX sla_windows_missing ON sla_windows (contract, dataset, line, due) WHERE status = 'missing';

CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON recalls      FOR EACH ROW EXECUTE FUNCTION refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON late_windows FOR EACH ROW EXECUTE FUNCTION refuse_change();
