package cpu

// workersWorth returns the most workers that gain from sharing so many operations on single elements.
func (m *machine) workersWorth(operations int) int {
	return min(m.threads, 2*(operations/m.Lanes/parallelWork))
}

// workersFor returns a workspace for each worker of a step with so many tasks and so
// many operations on single elements.
func (m *machine) workersFor(tasks, operations int) []*workspace {
	workers := max(1, min(tasks, m.workersWorth(operations)))
	for len(m.workspaces) < workers {
		m.workspaces = append(m.workspaces, new(workspace))
	}
	return m.workspaces[:workers]
}
