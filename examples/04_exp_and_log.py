"""Lines, powers, exponentials and logarithms, and where a computer's numbers run out."""

import numpy as np
from common import heading, panels, save

import tinygrad_edu as tg

np.seterr(over="ignore")  # the overflow below is on purpose

heading("A line has the same slope everywhere")
fahrenheit = lambda c: 1.8 * c + 32
celsius = np.array([-10, 0, 10, 20, 30])
print("fahrenheit:", fahrenheit(celsius))
print("difference quotients, rise over run:", np.diff(fahrenheit(celsius)) / np.diff(celsius))
print("the derivative:", tg.grad(fahrenheit)(20.0))

heading("Powers")
print(f"multiplying adds the exponents:  2**3 * 2**7 = {2**3 * 2**7} = 2**10")
print(f"dividing subtracts them:         2**10 / 2**7 = {2**10 // 2**7} = 2**3")
print(f"a power of a power multiplies:   (2**5)**2 = {(2**5) ** 2} = 2**10")

heading("e is the base whose curve is its own slope")
for x in [-5.0, -1.0, 0.0, 1.0, 2.0, 5.0, 10.0]:
    value, slope = tg.value_and_grad(np.exp)(x)
    print(f"exp({x:g}) = {value:.7g}, slope {slope:.7g}")

heading("A logarithm asks for the exponent")
print(f"log2(8) = {np.log2(8):g}, log10(1000) = {np.log10(1000):g}")
print(f"plain log has base e: log(e) = {np.log(np.e):g}, log(1) = {np.log(1):g}")
print(f"products become sums: log(21) = {np.log(21):.6f}")
print(f"                      log(3) + log(7) = {np.log(3) + np.log(7):.6f}")

heading("Overflow: too large for a float")
largest = np.finfo(float).max
print(f"the largest float is {largest:.4g} = exp({np.log(largest):.2f})")
print(f"exp(700) = {np.exp(700):.4g}, but exp(710) = {np.exp(710)}")

heading("Underflow: too small for a float")
# The chance of n given tosses of a coin. The product runs out of room, and the sum never does.
for n in [1000, 1100]:
    chances = np.full(n, 0.5)
    print(f"{n} halves: product {chances.prod():.4g}, sum of logs {np.log(chances).sum():.4f}")

left, right = panels(2)
x = np.linspace(-3, 3, 200)
left.plot(x, np.exp(x))
left.set(xlabel="x", ylabel="exp(x)", title="Always positive, and ever steeper")
x = np.linspace(0.1, 10, 200)
for log, style in [(np.log2, "--"), (np.log, "-"), (np.log10, ":")]:
    right.plot(x, log(x), style, label=log.__name__)
right.set(xlabel="x", ylabel="logarithm of x", title="Bases differ only by a factor")
right.legend()
save("04_exp_and_log.png")
