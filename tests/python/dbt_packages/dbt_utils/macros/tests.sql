{% macro grouping(columns) %}{{ "group by " ~ columns | join(", ") if columns }}{% endmacro %}

{% test accepted_range(model, column_name, min_value=none, max_value=none, inclusive=true) %}
    {% set equal = "" if inclusive else "=" %}
    select 1 from {{ model }}
    where false
        {% if min_value is not none %} or {{ column_name }} <{{ equal }} {{ min_value }} {% endif %}
        {% if max_value is not none %} or {{ column_name }} >{{ equal }} {{ max_value }} {% endif %}
{% endtest %}

{% test at_least_one(model, column_name, group_by_columns=[]) %}
    select 1 from {{ model }} {{ dbt_utils.grouping(group_by_columns) }} having count({{ column_name }}) = 0
{% endtest %}

{% test not_constant(model, column_name, group_by_columns=[]) %}
    select 1 from {{ model }} {{ dbt_utils.grouping(group_by_columns) }} having count(distinct {{ column_name }}) = 1
{% endtest %}

{% test not_empty_string(model, column_name, trim_whitespace=true) %}
    select 1 from {{ model }} where {{ "trim" if trim_whitespace }}({{ column_name }}) = ''
{% endtest %}

{% test not_null_proportion(model, column_name, at_least, at_most=1, group_by_columns=[]) %}
    select 1 from {{ model }} {{ dbt_utils.grouping(group_by_columns) }}
    having avg(({{ column_name }} is not null)::int) not between {{ at_least }} and {{ at_most }}
{% endtest %}

{% test not_accepted_values(model, column_name, values, quote=true) %}
    {% set mark = "'" if quote else "" %}
    select distinct {{ column_name }} from {{ model }}
    where {{ column_name }} in ({{ mark }}{{ values | join(mark ~ ", " ~ mark) }}{{ mark }})
{% endtest %}

{% test expression_is_true(model, expression, column_name="") %}
    select 1 from {{ model }} where not ({{ column_name }} {{ expression }})
{% endtest %}

{% test unique_combination_of_columns(model, combination_of_columns) %}
    select 1 from {{ model }} {{ dbt_utils.grouping(combination_of_columns) }} having count(*) > 1
{% endtest %}

{% test functional_dependency(model, determinants, dependent) %}
    select 1 from {{ model }} {{ dbt_utils.grouping(determinants) }} having count(distinct {{ dependent }}) > 1
{% endtest %}

{% test recency(model, field, datepart, interval, ignore_time_component=false, group_by_columns=[]) %}
    {% set kind = "date" if ignore_time_component else "timestamp" %}
    select 1 from {{ model }} {{ dbt_utils.grouping(group_by_columns) }}
    having count({{ field }}) = 0 or max({{ field }})::{{ kind }} < (now() - interval {{ interval }} {{ datepart }})::{{ kind }}
{% endtest %}

{% test sequential_values(model, column_name, interval=1, datepart=none, group_by_columns=[]) %}
    select 1 from {{ model }}
    qualify {{ column_name }} <> {{ "interval " ~ interval ~ " " ~ datepart if datepart else interval }}
        + lag({{ column_name }}) over (
            {{ "partition by " ~ group_by_columns | join(", ") if group_by_columns }} order by {{ column_name }}
        )
{% endtest %}

{% test mutually_exclusive_ranges(
    model, lower_bound_column, upper_bound_column, partition_by=none, gaps="allowed", zero_length_range_allowed=false
) %}
    {% set low, high = lower_bound_column, upper_bound_column %}
    {% set before_next = {"allowed": "<=", "not_allowed": "=", "required": "<"}[gaps] %}
    select 1 from {{ model }}
    window ranges as ({{ "partition by " ~ partition_by if partition_by }} order by {{ low }}, {{ high }})
    qualify ({{ low }} {{ "<=" if zero_length_range_allowed else "<" }} {{ high }}) is not true
        or lead(1) over ranges = 1 and ({{ high }} {{ before_next }} lead({{ low }}) over ranges) is not true
{% endtest %}

{% test relationships_where(model, column_name, to, field, from_condition="true") %}
    select 1 from {{ model }} as child
    anti join {{ to }} as parent on child.{{ column_name }} = parent.{{ field }}
    where {{ column_name }} is not null and {{ from_condition }}
{% endtest %}
