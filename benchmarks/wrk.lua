-- Asks for each line of ./paths in turn, posting ./body unless it is empty.
local requests, turn = {}, 0

function init()
  local body = io.open("body"):read("*a")
  wrk.headers["Content-Type"] = "application/json"
  for path in io.lines("paths") do
    requests[#requests + 1] = #body > 0 and wrk.format("POST", path, nil, body) or wrk.format("GET", path)
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local e = summary.errors
  local failures = e.connect + e.read + e.write + e.status + e.timeout
  print(summary.requests, failures, summary.duration, latency:percentile(50), latency:percentile(99))
end
