-- Weighted round robin in its stride form, for one level of the tree.
--
-- A child has a `score`, and the lowest waiting score goes next. Its parent has a `clock`: the score at which the
-- last turn began. A stride is a turn's cost divided by the child's weight.
--
-- Guarantee: no turn begins below the clock, so idleness earns no credit. Two children that both wait differ, in
-- cost per weight, by at most one stride of each.

local max, min = math.max, math.min
local stride = {}

-- A child begins to wait, or is let go by a cap. `behind` places it after those whose turn is due.
function stride.join(parent, child, behind)
  child.score, child.credit = max(child.score, parent.clock + behind), nil
end

function stride.take(parent, child, length)
  parent.clock = max(parent.clock, child.score)
  if child.credit then
    -- Never all of it: a turn that left the score in place could keep a newcomer out.
    local paid = min(child.credit, length * 0.999)
    length, child.credit = length - paid, child.credit > paid and child.credit - paid or nil
  end
  child.score = parent.clock + length
  parent.top = max(parent.top, child.score)
end

-- A turn's true stride was longer by `change`, or shorter. A score never drops below the clock: a child that waits
-- gets the rest as a discount on its next turns, so that a newcomer still goes first.
function stride.correct(parent, child, change, waiting)
  local score = child.score + change - (child.credit or 0)
  child.score = max(score, min(child.score, parent.clock))
  child.credit = waiting and score < child.score and child.score - score or nil
  parent.top = max(parent.top, child.score)
end

-- Costs are in a new unit from now on, so debts in the old one are written off.
function stride.restart(parent)
  parent.clock = parent.top
end
