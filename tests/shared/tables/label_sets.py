from pctl.shared.tables.labelled import read_label_rows


def read_label_sets(path, labels):
    return [(row.id, row.labels) for row in read_label_rows(path, labels)]
