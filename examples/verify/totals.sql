INSERT OVERWRITE TABLE gold.totals
WITH settled AS (
    SELECT * FROM raw.payments WHERE status = 'settled' AND ccy IS NOT NULL
)
SELECT coalesce(a.region, 'unknown') AS region, p.ccy, CAST(sum(p.amount) AS DECIMAL(18, 2)) AS total, count(*) AS payments
FROM settled p
LEFT JOIN raw.accounts a ON a.account = p.account
GROUP BY 1, p.ccy;
