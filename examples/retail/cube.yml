name: retail
database: embedded
