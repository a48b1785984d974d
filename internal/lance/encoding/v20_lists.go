package encoding

import "errors"

// readLists follows rows through the first of lists, the next list at or inside layer, to the rows of its items.
func (l *Leaf) readLists(f *Fetcher, layer int, column *Column, lists []*Column, rows []Rows) error {
	if len(lists) == 0 {
		return l.readPages(f, column, rows)
	}
	for !l.layers[layer].isList() {
		layer--
	}
	// Each page's offsets count from its own first item.
	type pageRuns struct {
		firstItem uint64
		runs      []endRun
	}
	var (
		pages     []*pageRuns
		firstItem uint64
		counted   int
	)
	err := lists[0].eachPage(rows, func(index int, spans []span) error {
		var page *listPage
		for ; counted <= index; counted++ {
			var isList bool
			if page, isList = lists[0].pages[counted].layout.(*listPage); !isList || firstItem > maxRows {
				return errors.New("it holds no lists where the schema has them")
			}
			firstItem += uint64(page.items)
		}
		fetched := &pageRuns{firstItem: firstItem - uint64(page.items)}
		pages = append(pages, fetched)
		return page.ends.fetchRuns(pageFetcher{f, &lists[0].pages[index]}, spans, func(runs []endRun) error {
			if runs[len(runs)-1].extent.end > page.items {
				return errBadOffsets
			}
			fetched.runs = runs
			return nil
		})
	})
	if err != nil {
		return err
	}
	pageFetcher{fetcher: f}.fetch(nil, func([][]byte) error {
		var items []Rows
		for _, page := range pages {
			for i := range page.runs {
				run := &page.runs[i]
				l.appendListRun(layer, run)
				items = append(items, Rows{page.firstItem + uint64(run.extent.start), page.firstItem + uint64(run.extent.end)})
			}
		}
		return l.readLists(f, layer-1, column, lists[1:], items)
	})
	return nil
}

func (l *Leaf) appendListRun(layer int, run *endRun) {
	lists := &l.layers[layer]
	run.appendNulls(lists)
	for i, end := range run.offsets[1:] {
		lists.appendList(int(end - run.offsets[i]))
	}
	l.appendValid(layer+1, len(run.offsets)-1)
}
