import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.*;
import org.apache.hadoop.io.SequenceFile.CompressionType;
import org.apache.hadoop.io.SequenceFile.Writer;
import org.apache.hadoop.io.compress.*;
import org.apache.hadoop.util.ReflectionUtils;

/** Has Hadoop write the files that README.md describes into the current folder. */
public class Generate {
  static final int RECORDS = 40;
  static final int LARGE = 600_000;
  static final Configuration CONF = new Configuration();

  public static void main(String[] args) throws Exception {
    CONF.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem"); // No .crc files.
    CONF.setInt("io.seqfile.compress.blocksize", 2000);

    Map<String, Class<? extends CompressionCodec>> codecs = Map.of(
        "deflate", DefaultCodec.class, "gzip", GzipCodec.class, "bzip2", BZip2Codec.class,
        "snappy", SnappyCodec.class, "lz4", Lz4Codec.class);
    blobs("none.seq", CompressionType.NONE, null, 0);
    for (var entry : codecs.entrySet()) {
      CompressionCodec codec = ReflectionUtils.newInstance(entry.getValue(), CONF);
      blobs(entry.getKey() + "-record.seq", CompressionType.RECORD, codec, LARGE);
      blobs(entry.getKey() + "-block.seq", CompressionType.BLOCK, codec, LARGE);
      lines("part-00000" + codec.getDefaultExtension(), codec);
    }
    pair("int-long.seq", new IntWritable(-7), new LongWritable(9007199254740993L));
    pair("vlong-double.seq", new VLongWritable(-300), new DoubleWritable(2.5));
    pair("text-null.seq", new Text("n\u00e9"), NullWritable.get());
    pair("null-text.seq", NullWritable.get(), new Text("value"));
  }

  static void blobs(String name, CompressionType type, CompressionCodec codec, int large) throws Exception {
    try (Writer writer = open(name, Text.class, BytesWritable.class, type, codec)) {
      for (int number = 0; number < RECORDS; number++) {
        byte[] value = new byte[number == 20 ? large : number * 7];
        for (int at = 0; at < value.length; at++) {
          value[at] = (byte) (number + at % 13 + at / 5000);
        }
        writer.append(new Text("key-" + number % 30), new BytesWritable(value));
        if (number % 15 == 14) {
          writer.sync();
        }
      }
    }
  }

  static void lines(String name, CompressionCodec codec) throws Exception {
    try (OutputStream out = codec.createOutputStream(Files.newOutputStream(Paths.get(name)))) {
      for (int number = 0; number < RECORDS; number++) {
        String value = number == 20 ? "x".repeat(LARGE) : "value " + number;
        out.write(("key-" + number + "\t" + value + "\n").getBytes(StandardCharsets.UTF_8));
      }
    }
  }

  static void pair(String name, Writable key, Writable value) throws Exception {
    try (Writer writer = open(name, key.getClass(), value.getClass(), CompressionType.NONE, null)) {
      writer.append(key, value);
    }
  }

  static Writer open(String name, Class<?> key, Class<?> value, CompressionType type, CompressionCodec codec)
      throws Exception {
    return SequenceFile.createWriter(CONF, Writer.file(new Path(name)), Writer.keyClass(key),
        Writer.valueClass(value), Writer.compression(type, codec));
  }
}
