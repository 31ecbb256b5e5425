name: seller
database: embedded
