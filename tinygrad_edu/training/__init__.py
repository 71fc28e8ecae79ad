"""`minimize`: one loop for every loss and every optimizer.

`loop` runs it. `objective` is the loss as a function of one flat vector, and `staging` compiles it
when that pays and `purity` finds it safe. `descent` takes first-order steps. `stopping` is the one
test that ends a run: it asks `survey` what kind of place a point is, and `verdict` puts what it
found into words. `history` keeps the record.
"""
