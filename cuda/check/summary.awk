# Makes the tables of timings from the logs of run. bandwidth is the card's, in bytes a second.

function field(name) {
	if (!match($0, "\"" name "\": ?(\"[^\"]*\"|[^,}]*)")) return ""
	value = substr($0, RSTART + length(name) + 3, RLENGTH - length(name) - 3)
	gsub(/[ "]/, "", value)
	return value
}

# A step of the wide net must pass 7 times over its float32 weights.
function share(sizes, seconds) {
	split(sizes, size, ",")
	return bandwidth > 0 ? sprintf("%.0f%%", 100 * 7 * 4 * size[1] * size[2] / seconds / bandwidth) : "-"
}

function heading(text) {
	if (text != last) printf "\n%s\n", text
	last = text
}

# A log's name gives what was timed, with underscores between.
FNR == 1 {
	name = FILENAME
	gsub(/^.*\/|\.log$/, "", name)
	split(name, part, "_")
}

field("seconds_per_step") != "" {
	format = "%-15s %-10s %-9s %-14s %10s %10s"
	heading(sprintf(format, "step", "device", "paths off", "kernel", "ms", "bandwidth"))
	seconds = field("seconds_per_step")
	printf format "\n", part[2], part[3], part[4], field("kernel"), sprintf("%.3f", 1000 * seconds), share(part[2], seconds)
}

# These are rough, and all there is of a comparison that was cut short.
field("side") != "" {
	sides = sides sprintf("%-12s %-10s %-24s %10.3f\n", field("name"), part[2], field("side"), 1000 * field("seconds"))
}

END {
	if (sides != "") printf "\n%-12s %-10s %-24s %10s\n%s", "model", "device", "side, as it came", "ms", sides
}

field("fastest_peer") != "" {
	format = "%-32s %-10s %10s %10s %7s  %s"
	heading(sprintf(format, "model", "device", "ms", "bandwidth", "lead", "over"))
	seconds = field("violin")
	printf format "\n", field("name") ":" field("sizes") ":" field("batch"), part[2],
		sprintf("%.3f", 1000 * seconds), field("name") == "widenet" ? share(field("sizes"), seconds) : "-", field("lead") "x", field("fastest_peer")
}
