{% macro picked(model, row_condition) %}(select * from {{ model }} where {{ row_condition or "true" }}){% endmacro %}

{# Gives a row for each row, or each group, for which the condition is false. #}
{% macro breaking(model, condition, row_condition=none, group_by=none) %}
    select 1
    from (
        select {{ condition }} as holds
        from {{ dbt_expectations.picked(model, row_condition) }} {{ dbt_utils.grouping(group_by) }}
    )
    where not holds
{% endmacro %}

{% macro within(figure, min_value, max_value, strictly) %}
    true
    {% if min_value is not none %} and {{ figure }} {{ ">" if strictly else ">=" }} {{ min_value }} {% endif %}
    {% if max_value is not none %} and {{ figure }} {{ "<" if strictly else "<=" }} {{ max_value }} {% endif %}
{% endmacro %}

{% macro members(value_set, quote_values) %}
    {% set mark = "'" if quote_values else "" %}
    (select distinct unnest([{{ mark }}{{ value_set | join(mark ~ ", " ~ mark) }}{{ mark }}]) as member)
{% endmacro %}

{% macro each(template, items, match_on) %}
    {% for item in items %}
        {{ template.replace("@", item) }} {{ ("and" if match_on == "all" else "or") if not loop.last }}
    {% endfor %}
{% endmacro %}

{% macro not_ignored(column_list, ignore_row_if) %}
    not ({{ dbt_expectations.each("@ is null", column_list, "all" if ignore_row_if.startswith("all") else "any") }})
{% endmacro %}

{% macro column_names(model) %}
    {{ return(adapter.get_columns_in_relation(model) | map(attribute="name") | map("lower") | list if execute else []) }}
{% endmacro %}

{% macro unless(holds) %}select 1 where {{ not holds }}{% endmacro %}
