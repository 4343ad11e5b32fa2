"""proxyd under long, mixed use. Start it with bench/soak.

main     options and the report   course   the order of a run      checks    what must hold
daemon   proxyd's settings        origins  what it reaches         guest     a sandbox's client
mixed    the steady traffic       upsets   faults and changes      fairness  rogue and bystander
tally    pacing and counting
"""
