# A file that tour.pl runs.
light();
1;
