name: site_costs
database: embedded
