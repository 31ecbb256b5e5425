{{ kpis(
    ref('stg_input_values'),
    catalog=ref('ref_kpi_catalog'),
    adjustments=ref('ref_adjustments'),
    grain=['period_month', 'site_id'],
    labels=['site_name']
) }}
