module miller

go 1.19
