description: All four experiments of the thesis.
# They name 237 trials. A trial that two of them name runs once.
include: [configurations, data_size, one_at_a_time, two_at_a_time]
