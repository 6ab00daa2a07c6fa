module grower

go 1.19
