{% test expect_column_values_to_be_increasing(
    model, column_name, sort_column=none, strictly=true, group_by=none, step=none
) %}
    select 1
    from (
        select *, lag({{ column_name }}) over (
            {{ "partition by " ~ group_by | join(", ") if group_by }} order by {{ sort_column or column_name }}
        ) as previous
        from {{ model }}
    )
    where {{ column_name }} - previous {{ "<=" if strictly else "<" }} 0
        {% if step %} or {{ column_name }} - previous <> {{ step }} {% endif %}
{% endtest %}

{% test expect_column_values_to_be_decreasing(
    model, column_name, sort_column=none, strictly=true, group_by=none, step=none
) %}
    select 1
    from (
        select *, lag({{ column_name }}) over (
            {{ "partition by " ~ group_by | join(", ") if group_by }} order by {{ sort_column or column_name }}
        ) as previous
        from {{ model }}
    )
    where previous - {{ column_name }} {{ "<=" if strictly else "<" }} 0
        {% if step %} or previous - {{ column_name }} <> {{ step }} {% endif %}
{% endtest %}

{% test expect_row_values_to_have_recent_data(model, column_name, datepart, interval) %}
    select 1 from {{ model }} where {{ column_name }} <= now()
    having coalesce(max({{ column_name }}), '1970-01-01') < now() - interval {{ interval }} {{ datepart }}
{% endtest %}

{% test expect_grouped_row_values_to_have_recent_data(model, group_by, timestamp_column, datepart, interval) %}
    select 1 from {{ model }} where {{ timestamp_column }} <= now() {{ dbt_utils.grouping(group_by) }}
    having max({{ timestamp_column }}) < now() - interval {{ interval }} {{ datepart }}
{% endtest %}

{% test expect_row_values_to_have_data_for_every_n_datepart(
    model, date_col, date_part="day", interval=1, test_start_date=none, test_end_date=none
) %}
    with span as (
        select {{ "timestamp '%s'" % test_start_date if test_start_date else "min(%s)::date" % date_col }} as first_day,
            {{ "timestamp '%s'" % test_end_date if test_end_date else "max(%s)::date" % date_col }} as last_day
        from {{ model }} limit 1
    ), spine as (
        select first_day + unnest(range(0, datediff('{{ date_part }}', first_day, last_day), {{ interval }}))
            * interval 1 {{ date_part }} as period_start
        from span
    )
    select 1 from spine
    anti join (
        select date_trunc('{{ date_part }}', {{ date_col }})
            - datediff('{{ date_part }}', first_day, {{ date_col }}) % {{ interval }} * interval 1 {{ date_part }} as found
        from {{ model }}, span
    ) on found = period_start
{% endtest %}

{% test expect_column_values_to_be_within_n_moving_stdevs(
    model, column_name, date_column_name, trend_periods=7, test_periods=14, sigma_threshold=3, take_diffs=true, take_logs=true
) %}
    {% set level = "coalesce(ln(nullif(@, 0)), 0)" if take_logs else "coalesce(@, 0)" %}
    with totals as (
        select date_trunc('day', {{ date_column_name }}) as period_start, sum({{ column_name }}) as total
        from {{ model }} group by 1
    ), measures as (
        select period_start, {{ level.replace("@", "total") }}
            {% if take_diffs %} - {{ level.replace("@", "lag(total) over (order by period_start)") }} {% endif %} as measured
        from totals
    )
    select 1 from measures
    window trend as (order by period_start rows between {{ trend_periods }} preceding and 1 preceding)
    qualify period_start >= current_date - {{ test_periods }} and period_start < current_date
        and abs(measured - avg(measured) over trend) / nullif(stddev(measured) over trend, 0) > {{ sigma_threshold }}
{% endtest %}
