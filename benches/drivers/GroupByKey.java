import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.unbase64;

import java.io.File;
import java.io.IOException;
import java.util.Iterator;
import java.util.zip.CRC32;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.MapFile;
import org.apache.hadoop.io.SequenceFile.CompressionType;
import org.apache.hadoop.io.Text;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.function.ForeachPartitionFunction;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.functions;

/**
 * The job one writes without blobpack: Spark groups `key TAB value` lines by key, and each reducer
 * writes a MapFile, which is Hadoop's pair of a sorted data file and its index.
 *
 * <p>It is spared what would slow it: checksums, compression, a ledger, and keeping a key's values
 * in input order.
 *
 * <pre>
 * GroupByKey pack INPUTS OUTPUT REDUCERS text|base64
 * GroupByKey checksum OUTPUT
 * </pre>
 */
public final class GroupByKey {
  public static void main(String[] args) throws IOException {
    if (args[0].equals("pack")) {
      pack(args[1], args[2], Integer.parseInt(args[3]), args[4].equals("base64"));
    } else {
      System.out.println(checksum(args[1]));
    }
  }

  private static void pack(String inputs, String output, int reducers, boolean base64) {
    SparkSession spark = SparkSession.builder().getOrCreate();
    Column line = col("value");
    Column tab = functions.instr(line, "\t");
    Column key = functions.substring_index(line, "\t", 1);
    Column value = functions.substr(line, tab.plus(1));
    spark
        .read()
        .option("lineSep", "\n")
        .text(inputs)
        .select(key.cast("binary").as("key"), (base64 ? unbase64(value) : value.cast("binary")).as("value"))
        .repartition(reducers, col("key"))
        .sortWithinPartitions("key")
        .foreachPartition((ForeachPartitionFunction<Row>) rows -> write(rows, output));
    spark.stop();
  }

  private static void write(Iterator<Row> rows, String output) throws IOException {
    Text key = new Text();
    try (MapFile.Writer writer =
        new MapFile.Writer(
            configuration(),
            new Path(output, "part-" + TaskContext.getPartitionId()),
            MapFile.Writer.keyClass(Text.class),
            MapFile.Writer.valueClass(BytesWritable.class),
            MapFile.Writer.compression(CompressionType.NONE))) {
      while (rows.hasNext()) {
        Row row = rows.next();
        key.set((byte[]) row.get(0));
        writer.append(key, new BytesWritable((byte[]) row.get(1)));
      }
    }
  }

  /** The sum of the CRC-32 of every `key TAB value NEWLINE`. */
  private static long checksum(String output) throws IOException {
    Text key = new Text();
    BytesWritable value = new BytesWritable();
    long sum = 0;
    for (File part : new File(output).listFiles()) {
      try (MapFile.Reader reader = new MapFile.Reader(new Path(part.getPath()), configuration())) {
        while (reader.next(key, value)) {
          CRC32 crc = new CRC32();
          crc.update(key.getBytes(), 0, key.getLength());
          crc.update('\t');
          crc.update(value.getBytes(), 0, value.getLength());
          crc.update('\n');
          sum += crc.getValue();
        }
      }
    }
    return sum;
  }

  private static Configuration configuration() {
    Configuration configuration = new Configuration();
    configuration.set("fs.file.impl", RawLocalFileSystem.class.getName());
    configuration.setBoolean("fs.file.impl.disable.cache", true);
    configuration.setInt("io.file.buffer.size", 1 << 20);
    return configuration;
  }
}
