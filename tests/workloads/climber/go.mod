module climber

go 1.19
