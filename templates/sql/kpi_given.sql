{# What each cell's formulas start from. #}
    select {{ carried }}jsonb_strip_nulls(inputs) as inputs, deltas
    from {{ cells }} as cells
    left join (select cell, jsonb_object_agg(kpi_id, delta) as deltas
               from (select cell, kpi_id, sum(adjustment_delta) as delta from {{ adjustments }} as adjustments where problem is null group by 1, 2) as added_up
               group by cell) as adjusted using (cell)
