//! The forms from which SQL is generated.
//!
//! `{int}` stands for an expression of that kind, and `{int@a}` for one over the table `a`. `$1` repeats the first of
//! them, and `@n` is the column `n`. Where PostgreSQL has another syntax, its form follows `=>`.
//! A form that can fail starts with `!`.

/// Each kind with its columns and constants, and with the forms that nest.
pub const KINDS: [(&str, &str, &str); 12] = [
    ("bool", "@f|TRUE|FALSE", BOOLEANS),
    ("int", "@n|@m|@n|@m|@k|0|1|2|(-3)|30", INTEGERS),
    ("num", "@p|@q|@p|@q|0.3|2.5|(-0.50)|1e2", NUMERICS),
    ("float", "@x|@y|CAST(2.5 AS DOUBLE PRECISION)", FLOATS),
    ("real", "@r|CAST(0.5 AS REAL)", REALS),
    ("text", "@s|@u|@s|@u|CAST('a' AS TEXT)|CAST('.' AS TEXT)|CAST('' AS TEXT)|CAST('ab' AS TEXT)", TEXTS),
    ("date", "@d|@e|DATE '2026-03-01'", DATES),
    ("ts", "@t|@w|TIMESTAMP '2026-03-01 09:15'", TIMESTAMPS),
    ("zoned", "@z", ZONED),
    ("time", "@c|TIME '12:30:00.5'", TIMES),
    ("interval", INTERVAL_CONSTANTS, INTERVALS),
    ("small", "@m|0|1|2|3|(-1)|(-2)", "least(greatest({int}, -5), 9)"),
];

const INTERVAL_CONSTANTS: &str = "INTERVAL '1' DAY|INTERVAL '-2' MONTH|INTERVAL '12 hours'|INTERVAL '1 month'\
    |INTERVAL '1 year 2 mons 3 days 04:05:06.5'|INTERVAL '1.5 weeks ago'|INTERVAL '90' MINUTE|INTERVAL '2.75 months'\
    |INTERVAL '-1 day +2 hours'|INTERVAL '1 day, 500 ms'|INTERVAL '45'|(@t - @w)";

/// Forms that are tried with every kind, for which `any` stands.
pub const OF_EVERY_KIND: &str = "
    coalesce({any}, {any})
    ifnull({any}, {any}) => coalesce($1, $2)
    nullif({any}, {any})
    greatest({any}, {any})
    least({any}, {any}, {any})
    CASE WHEN {bool} THEN {any} END
    CASE WHEN {bool} THEN {any} WHEN {bool} THEN NULL ELSE {any} END
    CASE {int} WHEN 1 THEN {any} WHEN {int} THEN {any} ELSE {any} END
    if({bool}, {any}, {any}) => CASE WHEN $1 THEN $2 ELSE $3 END
";

/// Like [`OF_EVERY_KIND`], but these forms give a boolean.
pub const TESTS_OF_EVERY_KIND: &str = "
    {any} = {any}
    {any} <> {any}
    {any} != {any}
    {any} < {any}
    {any} <= {any}
    {any} > {any}
    {any} >= {any}
    {any} == {any} => $1 = $2
    {any} <=> {any} => $1 IS NOT DISTINCT FROM $2
    {any} IS NULL
    {any} IS NOT NULL
    {any} IS DISTINCT FROM {any}
    {any} IS NOT DISTINCT FROM {any} AND {bool}
    {bool} AND {any} IS DISTINCT FROM {any} OR {bool}
    {any} BETWEEN {any} AND {any}
    {any} NOT BETWEEN {any} AND {any}
    {any} IN ({any}, {any}, {any})
    {any} NOT IN ({any}, {any})
";

const BOOLEANS: &str = r"
    {bool} AND {bool}
    {bool} OR {bool}
    {bool} OR {bool} AND NOT {bool}
    NOT {bool}
    NOT {int} = {int}
    NOT {int} => NOT $1 <> 0
    {bool} XOR {bool} => $1 <> $2
    {bool} & {bool} => $1 AND $2
    {bool} | {bool} => $1 OR $2
    {bool} IS TRUE
    {bool} IS NOT TRUE
    {bool} IS FALSE
    {bool} IS NOT FALSE
    {int} > {int} IS NOT TRUE
    {bool} = 1 => $1 = TRUE
    {bool} = 'yes'
    {bool} = {int} BETWEEN 0 AND 5
    {bool} = {text} LIKE 'a%'
    {text} LIKE 'a%' = {bool}
    {int} & 1 = 1
    {int} = {num}
    {num} < {float}
    {int} >= {float}
    {real} <= 0.1
    {real} IN (0.1, 2.5)
    {real} = {float}
    {int} = '5'
    {int} IN (1, 2, 5, NULL)
    {int} NOT IN (-7, 1, 2.0)
    {int} IN (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 3000000000)
    {num} IN (0.10, 3, -2.5)
    {text} IN ('ab', 'open', 'AB')
    {text} NOT IN ('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i', 'j', 'k', 'Done', 'Zoë-1')
    {date} < ('2026-03-01')
    {date} IN ('2026-03-01', '2026/3/2', '20240229')
    {date} = {ts}
    {ts} >= '2026-03-02 17:00:30'
    {ts} < '2026-03-02'
    {date} <= current_date => $1 <= DATE '2026-03-31'
    {zoned} > now() - INTERVAL '2 hours' => $1 > TIMESTAMPTZ '2026-03-31 10:00Z'
    {zoned} < current_timestamp => $1 < TIMESTAMPTZ '2026-03-31 12:00Z'
    {zoned} >= '2026-03-29 02:30'
    {zoned} <= '2026-10-25 02:30:00'
    {zoned} = '2026-03-29T03:00:00+02:00'
    {zoned} > TIMESTAMPTZ '2026-03-29 00:30 UTC'
    {zoned} < TIMESTAMP '2026-03-29 01:00'
    {zoned} >= {date}
    {zoned} > @t => $1 > @t AT TIME ZONE 'UTC'
    {time} < '09:30'
    {interval} > '1 day'
    abs({date} - {date}) < INTERVAL '36 hours' => abs($1 - $2) < 1.5
    {date} - {date} > INTERVAL '30 days' => $1 - $2 > 30
    !{num} / {num} > {num} => $1::numeric(200, 80) / $2 > $3
    !{int} / {int} <= {int} => $1::numeric(200, 80) / $2 <= $3
    {text} LIKE '%@%.%'
    {text} NOT LIKE 'a_'
    {text} LIKE '10\%'
    {text} LIKE '%!_%' ESCAPE '!'
    {text} LIKE '_%b'
    {text} LIKE {text} || '%'
    {text} ILIKE 'ZOË%'
    {text} NOT ILIKE '%done'
    {text} ~~ 'a%'
    {text} !~~ '%'
    {text} ~~* 'd_ne'
    {text} !~~* '%A%'
    {text} ^@ {text}
    {text} ~ '^[a-z.]+@\w+\.[[:alpha:]]{2,3}$'
    {text} ~ '^\w+-\d$'
    {text} ~ 'a.b|^.$'
    {text} ~ '[]+|-]|[^[:alnum:][:space:]]$'
    {text} ~ '\ya\y|\s\S|\mZ.*1\M'
    {text} ~ '^[[:upper:]][[:lower:]]+[[:punct:]]?[\d]*\Z'
    {text} ~* '^zoË|D{1}ONE'
    {text} !~ '^(a|x)[\x2e|]'
    {text} !~* '[A-C]\W'
    {text} RLIKE '^a.b' => $1 ~ '^a[^\n]b'
    {text} NOT REGEXP 'o' => $1 !~ 'o'
    regexp_like({text}, '^b$')
    regexp_like({text}, '^B$', 'im')
    regexp_like({text}, 'a[^x]b', 'n')
    regexp_like({text}, lower(left(@u, 1)))
    starts_with({text}, {text})
    ends_with({text}, {text}) => starts_with(reverse($1), reverse($2))
    CAST({int} AS BOOLEAN) => $1 <> 0
    !CAST({text} AS BOOLEAN)
";

const INTEGERS: &str = "
    {int} + {int}
    {int} - {int}
    {int} - {int} * {small}
    {int} * {small}
    - {int}
    + {int}
    !{int} % {int}
    !mod({int}, {small})
    !{int} // {int} => floor($1::numeric(200, 80) / $2)::bigint
    {int} & {int}
    {int} | {int}
    {int} XOR {int} => $1 # $2
    {bool} + {bool} => $1::int + $2::int
    abs({int})
    {date} - {date}
    {date} - '2026-01-01'
    length({text})
    char_length({text})
    octet_length({text})
    strpos({text}, {text})
    POSITION('.' IN {text})
    POSITION({text} IN {text})
    CAST({bool} AS INTEGER)
    CAST({num} AS BIGINT)
    CAST(@x AS BIGINT)
    CAST(@p AS INTEGER)
    @q::smallint
    !CAST({text} AS INT)
    TRY_CAST({text} AS INTEGER) => try_integer($1)
";

const NUMERICS: &str = "
    {num} + {num}
    {num} - {int}
    {num} * {num}
    {small} * {num}
    - {num}
    !{num} % {num}
    !mod({int}, {num})
    !div({num}, {num})
    !div({int}, {int})
    !round({int} / {int}, 4) => round($1::numeric(200, 80) / $2, 4)
    !round({num} / {num} + @m / 7, 12) => round($1::numeric(200, 80) / $2 + @m::numeric(200, 80) / 7, 12)
    !floor({num} / {int}) => floor($1::numeric(200, 80) / $2)
    round(power(@p, 3), 9) => round(@p * @p * @p, 9)
    round({num} * 1234567890123456789012345.678901234567 * 98765432109876543210.0123456789, 3)
    abs({num})
    sign({num})
    round({num})
    round({num}, {small}) => round($1, $2::int)
    round({int}, -1)
    trunc({num})
    trunc({num}, {small}) => trunc($1, $2::int)
    floor({num})
    ceil({num})
    ceiling({num})
    ceil({num}, 1) => round(ceil($1 * 10) / 10, 1)
    CAST({int} AS NUMERIC)
    CAST(@x AS NUMERIC)
    CAST({real} AS NUMERIC)
    !CAST({num} AS NUMERIC(4, 2))
    !CAST({float} AS DECIMAL(9))
    !CAST({text} AS NUMERIC)
    EXTRACT(year FROM {date})
    EXTRACT(quarter FROM {date})
    EXTRACT(month FROM {date})
    EXTRACT(week FROM {date})
    EXTRACT(day FROM {date})
    EXTRACT(dow FROM {date})
    EXTRACT(isodow FROM {ts})
    EXTRACT(doy FROM {ts})
    EXTRACT(isoyear FROM {date})
    EXTRACT(decade FROM {date})
    EXTRACT(century FROM {ts})
    EXTRACT(millennium FROM {date})
    EXTRACT(epoch FROM {date})
    EXTRACT(epoch FROM {ts})
    EXTRACT(epoch FROM {zoned})
    EXTRACT(epoch FROM {interval})
    EXTRACT(epoch FROM {time})
    EXTRACT(hour FROM {ts})
    EXTRACT(hour FROM {zoned})
    EXTRACT(day FROM {zoned})
    EXTRACT(timezone FROM {zoned})
    EXTRACT(minute FROM {time})
    EXTRACT(minute FROM {ts})
    EXTRACT(second FROM {ts})
    EXTRACT(milliseconds FROM {ts})
    EXTRACT(microseconds FROM {time})
    EXTRACT(nanosecond FROM {ts}) => EXTRACT(microseconds FROM $1) * 1000
    EXTRACT(year FROM {interval})
    EXTRACT(month FROM {interval})
    EXTRACT(day FROM {interval})
    EXTRACT(hour FROM {interval})
    EXTRACT(second FROM {interval})
";

const FLOATS: &str = "
    {float} + {float}
    {float} - {num}
    !{float} * {int}
    !{float} * 1e300
    !{float} / {float}
    !{int} / {float}
    {real} + {int}
    - {float}
    abs({float})
    sign({float})
    sign({int})
    round({float})
    round({int})
    round(@x, {small}) + 0 => round(@x::numeric, $1::int)::float8
    trunc(@y, 1) + 0 => trunc(@y::numeric, 1)::float8
    trunc({float})
    floor({float})
    ceil({float})
    !sqrt({float})
    !sqrt({int})
    !exp({float})
    !ln({float})
    !log({float})
    !log10({int})
    !power({float}, {small})
    !pow({int}, {float})
    pi()
    date_part('doy', {date})
    date_part('second', {ts})
    date_part('hour', {date})
    CAST({num} AS DOUBLE PRECISION)
    CAST({real} AS FLOAT8)
    CAST({int} AS FLOAT)
    !CAST({text} AS DOUBLE PRECISION)
";

const REALS: &str = "
    {real} + {real}
    {real} * {real}
    !{real} / {real}
    abs({real})
    !CAST({float} AS REAL)
    CAST({int} AS FLOAT4)
";

const TEXTS: &str = "
    {text} || {text}
    {text} + {text} => $1 || $2
    {text} || {int} + 1
    {num} || {text}
    {text} || {bool}
    concat({text}, {int}, {bool}, {date})
    concat_ws('-', {text}, {num}, {text})
    concat_ws({text}, {text}, {ts})
    lower({text})
    upper({text})
    left({text}, {small}) => left($1, $2::int)
    left({text}, length(@s) / 2)
    right({text}, {small}) => right($1, $2::int)
    SUBSTRING({text} FROM {small}) => SUBSTRING($1 FROM $2::int)
    SUBSTRING({text} FOR 2)
    !SUBSTRING({text} FROM {small} FOR {small}) => SUBSTRING($1 FROM $2::int FOR $3::int)
    substr({text}, {small}, 3) => substr($1, $2::int, 3)
    TRIM({text})
    TRIM(BOTH 'ab' FROM {text})
    TRIM(LEADING {text} FROM {text})
    TRIM(TRAILING 'e' FROM {text})
    ltrim({text})
    ltrim({text}, {text})
    rtrim({text})
    rtrim({text}, 'gro.')
    replace({text}, '.', '')
    replace({text}, 'ab', '*')
    !split_part({text}, {text}, {small}) => split_part($1, $2, $3::int)
    split_part({text}, '@', 2)
    strftime({date}, '%d.%m.%Y') => to_char($1, 'DD.MM.YYYY')
    strftime({zoned}, '%H:%M') => to_char($1, 'HH24:MI')
    CAST({int} AS VARCHAR)
    CAST({num} AS TEXT)
    CAST({float} AS TEXT)
    CAST({bool} AS TEXT)
    CAST({text} AS VARCHAR(2))
    CAST({interval} AS TEXT)
    CAST({zoned} AS TEXT)
";

const DATES: &str = "
    {date} + {small} => $1 + $2::int
    {small} + {date} => $1::int + $2
    {date} - 30
    CAST({ts} AS DATE)
    CAST({zoned} AS DATE)
    date({ts})
    date(CAST({date} AS TEXT))
    date(strftime({date}, '%d/%m/%Y'), '%d/%m/%Y') => $1
    !CAST(@u AS DATE)
";

const TIMESTAMPS: &str = "
    {ts} + {interval}
    {interval} + {ts}
    {ts} - {interval}
    {date} + {interval}
    {date} - {interval}
    {date} + {time}
    {ts} + ({date} - {date}) => $1 + ($2 - $3) * INTERVAL '1 day'
    {date} + INTERVAL 2 DAY => $1 + INTERVAL '2' DAY
    CAST({date} AS TIMESTAMP)
    CAST({zoned} AS TIMESTAMP)
    CAST({ts} AS TIMESTAMP(0))
    CAST(CAST({ts} AS TEXT) AS TIMESTAMP)
";

const ZONED: &str = "
    {zoned} + {interval}
    {zoned} - {interval}
    CAST(CAST({zoned} AS TIMESTAMP) AS TIMESTAMPTZ)
";

const TIMES: &str = "
    {time} + {interval}
    {time} - {interval}
    CAST({ts} AS TIME)
    CAST({zoned} AS TIME)
";

const INTERVALS: &str = "
    {ts} - {ts}
    {ts} - {date}
    {zoned} - {zoned}
    {time} - {time}
    {interval} + {interval}
    {interval} - {interval}
    - {interval}
    {small} * {interval}
    {interval} * 1.5
    !{interval} / {small}
    CAST({time} AS INTERVAL)
    CAST(CAST({interval} AS TEXT) AS INTERVAL)
";

/// Numbers whose last digits differ, because PostgreSQL or Sluice rounds them.
pub const APPROXIMATE: &str = "
    !{int} / {int} => $1::numeric(200, 80) / $2
    cbrt({num})
    !sqrt({num})
    !exp(@q) => exp(@q::numeric(200, 80))
    !ln({num})
    !log({num})
    !log10({num})
    !log2({num}) => log(2, $1)
    !log2({float}) => ln($1) / ln(2::float8)
    !log({num}, {num})
    !log({int}, {int})
    !log(2, {float}) => ln($1) / ln(2::float8)
    !power(@p, @q) => power(@p::numeric(200, 80), @q)
    !power({num}, {small}) => power($1::numeric(200, 80), $2)
    !@x % 0.75 => @x::numeric % 0.75
    !{interval} / {interval} => seconds_of($1) / seconds_of($2)
    EXTRACT(epoch FROM abs({ts} - {ts})) => abs(EXTRACT(epoch FROM $1 - $2))
";

/// The forms that `{aggregate}` stands for. Each gives a number.
pub const AGGREGATES: &str = "
    count(*)
    count({text})
    count(DISTINCT {text})
    count(DISTINCT {num})
    count(DISTINCT {float})
    count(DISTINCT {interval})
    count(*) FILTER (WHERE {bool})
    sum(1)
    sum({int})
    sum({num})
    sum({float})
    sum({real})::float8
    sum(DISTINCT {int})
    sum({bool}) => sum($1::int)
    sum({num}) FILTER (WHERE {bool})
    sum(@n / 7) => sum(@n / 7.0000000000000000000000)
    avg({int})
    avg({num})
    avg({float})
    avg(DISTINCT {num})
    EXTRACT(epoch FROM avg({interval}))
    EXTRACT(epoch FROM sum({interval}))
    min({num})
    max({int})
    max({float})
    max({bool})::int => bool_or($1)::int
    length(min({text}))
    max({date}) - min({date})
    EXTRACT(hour FROM max({zoned}))
    count(@n) - count(@s) - 20
    variance({int})
    var_samp({num})
    var(@x) => variance(@x)
    stddev({num})
    stddev_samp(@y)
    stdev({int}) => stddev($1)
    corr(@x, {small})
    covar_pop({small}, @y)
    covar_samp(@p, @q)
    median({num}) => percentile_cont(0.5) WITHIN GROUP (ORDER BY $1)
    median({float}) => percentile_cont(0.5) WITHIN GROUP (ORDER BY $1)
    quantile_cont({int}, 0.25) => percentile_cont(0.25) WITHIN GROUP (ORDER BY $1)
    quantile_disc({num}, 0.75) => percentile_disc(0.75) WITHIN GROUP (ORDER BY $1)
    length(quantile_disc({text}, 0.5)) => length(percentile_disc(0.5) WITHIN GROUP (ORDER BY $1))
";

/// The forms that `{window}` stands for. Each gives a number, and depends on no order that SQL leaves open.
pub const WINDOWS: &str = "
    row_number() OVER (PARTITION BY {key} ORDER BY {key} DESC, k) - 2
    rank() OVER (ORDER BY {key})
    dense_rank() OVER (PARTITION BY {key} ORDER BY {key} DESC NULLS LAST)
    lag({int}) OVER (PARTITION BY {key} ORDER BY k)
    lag({num}, 2, 0) OVER (ORDER BY {key} NULLS FIRST, k)
    lead({int}, {small}) OVER (ORDER BY k) => lead($1, $2::int) OVER (ORDER BY k)
    @d - lag(@d) OVER (PARTITION BY @f ORDER BY k)
    first_value({num}) OVER (PARTITION BY {key} ORDER BY k DESC)
    last_value({int}) OVER (ORDER BY k ROWS BETWEEN CURRENT ROW AND 2 FOLLOWING)
    sum({int}) OVER (ORDER BY {key})
    sum(2) OVER (ORDER BY k)
    sum({num}) OVER (ORDER BY k ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING)
    avg({num}) OVER (ORDER BY k)
    avg({int}) OVER (PARTITION BY {key})
    count(*) OVER ()
    count({text}) FILTER (WHERE {bool}) OVER (ORDER BY {key} RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)
    sum({num}) OVER (PARTITION BY {key} ORDER BY k ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)
    min({int}) OVER (ORDER BY k ROWS 3 PRECEDING)
    max({float}) OVER (PARTITION BY {key} ORDER BY k ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
    stddev({small}) OVER (PARTITION BY {key} ORDER BY k)
    median(@m) OVER (PARTITION BY @f) => (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY i.m) FROM batch i WHERE i.f IS NOT DISTINCT FROM batch.f)
    count(DISTINCT @u) OVER () => (SELECT count(DISTINCT u) FROM batch)
";

/// Whole queries. `{key}` is an expression of any kind that names a column.
pub const QUERIES: &str = "
    SELECT {aggregate} FROM batch
    SELECT {aggregate} FROM batch WHERE {bool}
    SELECT {aggregate} - {aggregate} FROM batch WHERE {bool}
    SELECT count(*) > 3 FROM batch HAVING count(*) FILTER (WHERE {bool}) > 2
    SELECT sum(v) FROM (SELECT {aggregate} AS v FROM batch GROUP BY {key}) g
    SELECT sum(v * c) FROM (SELECT {key} AS g, {key}, {aggregate} AS v, count(*) c FROM batch WHERE {bool} GROUP BY g, 2) g
    SELECT count(*) FROM (SELECT {key} FROM batch GROUP BY $1 HAVING count(*) > 1 OR max({int}) > 4) g
    SELECT max(v) FROM (SELECT {key} AS g, count(*) AS v FROM batch GROUP BY ALL HAVING v < 9) g => SELECT max(c) FROM (SELECT $1, count(*) AS c FROM batch GROUP BY 1 HAVING count(*) < 9) g
    SELECT {aggregate} AS v FROM batch GROUP BY {key} ORDER BY v DESC NULLS LAST LIMIT 1
    WITH g (one, v) AS (SELECT 1, {aggregate} FROM batch GROUP BY {key}), h AS (SELECT * FROM g) SELECT min(v) + sum(one) FROM h
    WITH g AS (SELECT k, {int} AS v FROM batch) SELECT count(*) FROM g WHERE v > (SELECT avg(v) FROM g)
    SELECT count(*) FROM (SELECT DISTINCT {key} AS a, {key} AS b FROM batch) g
    SELECT sum(k) FROM (SELECT DISTINCT ON ({key}) k FROM batch ORDER BY $1, k DESC) g
    SELECT sum(k) FROM (SELECT b.* FROM batch b ORDER BY {key} DESC, k LIMIT 4 OFFSET 2) g
    SELECT sum(k) FROM (SELECT k FROM batch ORDER BY {key}, 1 OFFSET 5) g
    SELECT abs(k - 9) AS k FROM batch ORDER BY {key}, batch.k LIMIT 1
    SELECT -k AS k FROM batch WHERE {bool} ORDER BY (k), (1) LIMIT 1
    SELECT sum(\"N\") - sum(n) FROM (SELECT {int} AS \"N\", m AS n FROM batch) g
    SELECT count(*) FROM (SELECT k, m AS v FROM batch) g WHERE k IN (SELECT {int} AS v FROM batch GROUP BY v)
    WITH g AS (SELECT k, z, CAST(z AS TIMESTAMP) AS v FROM batch) SELECT sum(k) FROM g WHERE v = z AND z > (SELECT min(v) FROM g)
    SELECT sum(k) FROM (SELECT k, z, t AS v FROM batch) g WHERE z > v + INTERVAL '2 hours' => SELECT sum(k) FROM batch WHERE z > (t + INTERVAL '2 hours') AT TIME ZONE 'UTC'
    SELECT k FROM batch ORDER BY {key} NULLS FIRST, k FETCH FIRST 1 ROW ONLY
    SELECT sum(v * k) FROM (SELECT k, {window} AS v FROM batch) w
    SELECT sum(v * k) + count(o) FROM (SELECT k, {window} AS v, {window} AS o FROM batch) w
    SELECT sum(v) FROM (SELECT sum({int}) OVER (w ORDER BY k) AS v FROM batch WHERE {bool} WINDOW w AS (PARTITION BY {key})) w
    SELECT sum(r * c) FROM (SELECT count(*) c, rank() OVER (ORDER BY sum({int})) r FROM batch GROUP BY {key}) g
    SELECT sum(k) FROM (SELECT k FROM batch QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY k) = 2) w => SELECT sum(k) FROM (SELECT k, row_number() OVER (PARTITION BY $1 ORDER BY k) r FROM batch) w WHERE r = 2
    SELECT sum(k) FROM batch WHERE {int} IN (SELECT {int} FROM batch WHERE {bool})
    SELECT sum(k) FROM batch WHERE {num} NOT IN (SELECT {int} FROM batch WHERE {bool})
    SELECT sum(k) FROM batch WHERE ({text} IN (SELECT {text} FROM batch WHERE {bool})) IS NULL
    SELECT sum(k) FROM batch WHERE {num} < (SELECT max({int}) FROM batch WHERE {bool})
    SELECT (SELECT count(*) FROM batch WHERE {bool}) - (SELECT {aggregate} FROM batch)
    SELECT EXISTS (SELECT 1 FROM batch WHERE {bool} AND k > 20)
    SELECT sum(k) FROM batch a WHERE NOT EXISTS (SELECT 1 FROM batch b WHERE b.k = {int@a})
    SELECT sum(k) FROM batch a WHERE EXISTS (SELECT * FROM batch b WHERE {text@a} = {text@b} AND b.k < a.k AND {bool@b})
    SELECT sum(k) FROM batch WHERE EXISTS (SELECT 1 FROM batch b WHERE {num@b} = {int@batch} OR b.k = batch.m)
    SELECT sum(k) FROM batch a WHERE {text@a} IN (SELECT {text@b} FROM batch b WHERE b.k <> a.k)
    SELECT sum(k) FROM batch a WHERE {int@a} NOT IN (SELECT {int@b} FROM batch b WHERE b.f = a.f AND b.k > a.k)
    SELECT sum(k * (SELECT {aggregate@b} FROM batch b WHERE b.u = a.u)) FROM batch a
    SELECT sum((SELECT b.k FROM batch b WHERE b.k > a.k AND {bool@b} ORDER BY b.k LIMIT 1)) FROM batch a
    SELECT sum(k) FROM batch a WHERE EXISTS (SELECT 1 FROM batch b WHERE b.m = a.m AND b.k IN (SELECT o.k + 1 FROM batch o WHERE {int@o} > {int@a}))
    SELECT count(*) FROM (SELECT u FROM batch a GROUP BY u HAVING count(*) > (SELECT count(*) FROM batch b WHERE b.s = a.u AND {bool@b})) g
";
