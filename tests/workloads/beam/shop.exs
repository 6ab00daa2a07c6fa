# Spends half a second of CPU time in Shop.Till.count/2. No call here is a tail call but the loops.
defmodule Shop.Till do
  def sell(items), do: length(Enum.map(items, fn item -> count(item, 0) + 1 end))

  def count(0, sum), do: sum
  def count(left, sum), do: count(left - 1, Bitwise.bxor(sum, left))

  def used, do: elem(:erlang.statistics(:runtime), 0)

  def open(until) do
    sell([1_000_000, 2_000_000])
    if used() < until, do: open(until)
  end
end

Shop.Till.open(Shop.Till.used() + 500)
