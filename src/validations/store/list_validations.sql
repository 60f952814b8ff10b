-- One page of validations, newest first.
--
-- $1 outcomes, $2 contracts, $3 the start of a version with its dot, $4 partition, $5 since, $6 until,
-- $7 and $8 the cursor, $9 the length of the page.
--
-- Exactly one branch of the union runs. Each has an index of its own, which it scans once for each outcome.
WITH wanted AS (
    SELECT unnest($1::text[]) AS outcome
), candidates AS NOT MATERIALIZED (
    SELECT * FROM validations
    WHERE submitted_at >= coalesce($5::timestamptz, '-infinity')
      AND submitted_at < coalesce($6::timestamptz, 'infinity')
      AND (submitted_at, id) < (coalesce($7::timestamptz, 'infinity'), $8::uuid)
), page AS (
    -- No filter that has an index.
    SELECT newest.submitted_at, newest.id FROM wanted, LATERAL (
        SELECT submitted_at, id FROM candidates WHERE outcome = wanted.outcome
        ORDER BY submitted_at DESC, id DESC LIMIT $9
    ) AS newest
    WHERE $2::text[] IS NULL AND $3::text IS NULL AND $4::text IS NULL
    UNION ALL
    -- Contracts.
    SELECT newest.submitted_at, newest.id FROM wanted, unnest($2) AS named (contract), LATERAL (
        SELECT submitted_at, id FROM candidates WHERE outcome = wanted.outcome AND contract = named.contract
        ORDER BY submitted_at DESC, id DESC LIMIT $9
    ) AS newest
    WHERE $2 IS NOT NULL AND $3 IS NULL AND $4 IS NULL
    UNION ALL
    -- Versions of any contract. Contracts share their version numbers, so there are few of those.
    SELECT newest.submitted_at, newest.id FROM wanted, (SELECT DISTINCT version FROM contract_versions) AS cv, LATERAL (
        SELECT submitted_at, id FROM candidates WHERE outcome = wanted.outcome AND version = cv.version
        ORDER BY submitted_at DESC, id DESC LIMIT $9
    ) AS newest
    WHERE $2 IS NULL AND $3 IS NOT NULL AND $4 IS NULL AND starts_with(cv.version || '.', $3)
    UNION ALL
    -- Versions of some contracts.
    SELECT newest.submitted_at, newest.id FROM wanted, contract_versions cv JOIN contracts c ON c.id = cv.contract_id, LATERAL (
        SELECT submitted_at, id FROM candidates WHERE outcome = wanted.outcome AND version_id = cv.id
        ORDER BY submitted_at DESC, id DESC LIMIT $9
    ) AS newest
    WHERE $2 IS NOT NULL AND $3 IS NOT NULL AND $4 IS NULL AND c.name = ANY($2) AND starts_with(cv.version || '.', $3)
    UNION ALL
    -- A partition, with any other filter.
    SELECT newest.submitted_at, newest.id FROM wanted, LATERAL (
        SELECT submitted_at, id FROM candidates WHERE outcome = wanted.outcome AND partition = $4
          AND ($2 IS NULL OR contract = ANY($2)) AND ($3 IS NULL OR starts_with(version || '.', $3))
        ORDER BY submitted_at DESC, id DESC LIMIT $9
    ) AS newest
    WHERE $4 IS NOT NULL
    ORDER BY submitted_at DESC, id DESC LIMIT $9
)
SELECT v.summary, v.state, j.started_at, j.rows_done AS "rows_done?", j.fraction AS "fraction?"
FROM page JOIN validations v USING (id) LEFT JOIN jobs j USING (id)
ORDER BY page.submitted_at DESC, page.id DESC
