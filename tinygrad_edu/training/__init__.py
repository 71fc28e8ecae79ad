"""`minimize`: one loop for every loss and every optimizer.

`loop` runs it. `objective` is the loss as a function of one flat vector, and `staging` compiles it
when that pays and `purity` finds it safe. `descent` takes first-order steps at rates from `rates`,
and `search` second-order ones. `judge` decides whether a point is a minimum, `verdict` puts the end
of a run into words, and `history` keeps the record.
"""
