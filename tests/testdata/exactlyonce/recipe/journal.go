package recipe

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"os"
	"strings"
)

// journal stands in for a database, so that the project needs no SQL driver. It knows the recipe's two statements and
// refuses any other. A commit is one append to the file of this name, which survives a kill whole or not at all.
type journal string

func (j journal) Connect(context.Context) (driver.Conn, error) { return &conn{file: string(j)}, nil }
func (j journal) Open(string) (driver.Conn, error)             { return j.Connect(context.Background()) }
func (j journal) Driver() driver.Driver                        { return j }

// conn is also its own transaction.
type conn struct {
	file        string
	uncommitted string
}

func (c *conn) ExecContext(_ context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	switch query {
	case `INSERT INTO handled_events (event_key) VALUES ($1) ON CONFLICT DO NOTHING`:
		committed, err := os.ReadFile(c.file)
		row := fmt.Sprintln("handled", args[0].Value)
		if err != nil || strings.Contains(string(committed), row) {
			return driver.RowsAffected(0), err
		}
		c.uncommitted += row
	case `UPDATE accounts SET balance = balance + $1 WHERE id = $2`:
		c.uncommitted += fmt.Sprintln("credited", args[1].Value, args[0].Value)
	default:
		return nil, fmt.Errorf("the test's database does not know %q", query)
	}
	return driver.RowsAffected(1), nil
}

func (c *conn) Commit() error {
	file, err := os.OpenFile(c.file, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(c.uncommitted)
	stallAfter("commit")
	return err
}

func (c *conn) Begin() (driver.Tx, error) {
	c.uncommitted = ""
	return c, nil
}

func (*conn) Rollback() error                     { return nil }
func (*conn) Close() error                        { return nil }
func (*conn) Prepare(string) (driver.Stmt, error) { return nil, errors.ErrUnsupported }
