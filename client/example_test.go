package client_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lance-flight/lance-flight/client"
	"github.com/lance-flight/lance-flight/internal/server"
	"github.com/lance-flight/lance-flight/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// exampleServer stands in for `lance-flight serve`.
func exampleServer() (c *client.Client, stop func()) {
	running := must(server.Start(context.Background(), server.Config{}))
	c = must(client.Connect("grpc://"+running.FlightAddr(), client.Config{}))
	return c, func() {
		_ = c.Close()
		_ = running.Shutdown(context.Background())
	}
}

// sounds has a row for each animal and its sound.
func sounds(pairs ...string) client.Source {
	schema := arrow.NewSchema([]arrow.Field{{Name: "animal", Type: arrow.BinaryTypes.String}, client.BlobField("sound")}, nil)
	rows := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	for i := 0; i < len(pairs); i += 2 {
		rows.Field(0).(*array.StringBuilder).Append(pairs[i])
		client.BlobBuilderOf(rows.Field(1)).Append(client.Blob{Data: []byte(pairs[i+1])})
	}
	return client.FromBatches(rows.NewRecordBatch())
}

func Example() {
	c, stop := exampleServer()
	defer stop()
	ctx, pets := context.Background(), c.Dataset("pets")

	result := must(pets.Put(ctx, sounds("cat", "meow", "dog", "woof", "cow", "moo"), client.PutOptions{}))
	fmt.Println(result.Rows, "rows in version", *result.Version)

	for blob, err := range pets.ReadBlobs(ctx, "sound", client.ReadOptions{Rows: client.Filter("animal LIKE 'c%'")}) {
		fmt.Printf("%s\n", must(blob, err).Data)
	}
	// Output:
	// 3 rows in version 1
	// meow
	// moo
}

func ExampleDataset_Stage() {
	c, stop := exampleServer()
	defer stop()
	ctx, pets := context.Background(), c.Dataset("pets")

	// Each worker stages its rows, and hands the result to a coordinator.
	first := must(pets.Stage(ctx, sounds("cat", "meow"), client.PutOptions{Upload: "job-7-worker-0"}))
	second := must(pets.Stage(ctx, sounds("dog", "woof"), client.PutOptions{Upload: "job-7-worker-1"}))

	result := must(pets.Commit(ctx, []*wire.PutResult{first, second}, client.CommitOptions{}))
	fmt.Println(result.Rows, "rows in version", result.Version)
	// Output: 2 rows in version 1
}

func ExampleDataset_TakeBlobs() {
	c, stop := exampleServer()
	defer stop()
	ctx, pets := context.Background(), c.Dataset("pets")
	must(pets.Put(ctx, sounds("rooster", "cock-a-doodle-doo"), client.PutOptions{}))

	file := must(pets.TakeBlobs(ctx, "sound", client.Indices(0)))[0]
	must(file.Seek(-3, io.SeekEnd))
	fmt.Printf("%s, of %d bytes\n", must(io.ReadAll(file)), file.Size())
	// Output: doo, of 17 bytes
}

func ExampleDataset_PutBlob() {
	c, stop := exampleServer()
	defer stop()
	ctx, films := context.Background(), c.Dataset("films")

	content := strings.NewReader("an *os.File of any size")
	blobs := client.NewBlobBuilder(memory.DefaultAllocator)
	blobs.Append(must(films.PutBlob(ctx, content, content.Size())))
	schema := arrow.NewSchema([]arrow.Field{client.BlobField("video")}, nil)
	must(films.Put(ctx, client.FromBatches(array.NewRecordBatch(schema, []arrow.Array{blobs.NewArray()}, 1)), client.PutOptions{}))

	rows := must(films.Take(ctx, []uint64{0}))
	fmt.Printf("%s\n", rows.Column(0).(*array.LargeBinary).Value(0))
	// Output: an *os.File of any size
}

func Example_errors() {
	c, stop := exampleServer()
	defer stop()

	_, err := c.Dataset("unicorns").Describe(context.Background())
	fmt.Println(wire.ReasonOf(err) == wire.DatasetNotFound)
	// Output: true
}
