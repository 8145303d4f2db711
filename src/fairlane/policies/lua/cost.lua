-- What a call costs: in its provider's quota, and as a turn.

--#include policies/window

local cost = {}

-- The input and output tokens that stay charged once usage is known. `usage` is {input, output, cached, reasoning,
-- estimated}. Use beyond the reservation is always charged, and an estimate never earns a refund.
function cost.final_charge(rules, input, output, usage, failed)
  local used_input, used_output = usage[1], usage[2]
  if rules.cached_is_free then used_input = max(used_input - usage[3], 0) end
  if usage[5] or not rules.refunds then return max(input, used_input), max(output, used_output) end
  return failed and max(input, used_input) or used_input, used_output
end

-- With `dominant` it is the time for which the call would fill the pool, by the resource that it fills longest.
function cost.turn(pool, input, output, run_s)
  if pool.fair_by == 'requests' then return 1 end
  if pool.fair_by == 'tokens' then return max(input + output, 1) end
  local largest_s = pool.slots and run_s / pool.slots or 0
  for _, w in ipairs(pool.windows) do
    largest_s = max(largest_s, window.amount(w, 1, input, output) * w.period_s / w.limit)
  end
  return max(largest_s, 1e-6)
end
